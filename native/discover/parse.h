// Parsers for the text of drivers and kernel files. Junk gives nothing, never an exception.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpulane::discover {

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::vector<std::string_view> words(std::string_view text);

// What comes before and after the first separator.
std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator);

// The whole text as one number, with space around it allowed. Base 16 may have "0x".
std::optional<uint64_t> to_number(std::string_view text, int base = 10);

// What follows `key` and then ':', '=' or space on the first line that starts that way.
std::optional<std::string_view> field(std::string_view text, std::string_view key);
std::optional<uint64_t> number_field(std::string_view text, std::string_view key);

// "2,5,8-9" as sorted numbers. Junk gives an empty list.
std::vector<uint32_t> to_cpu_list(std::string_view text);

// The same from a mask such as "00000001,00000ff0".
std::vector<uint32_t> from_cpu_mask(std::string_view text);

// The first line, if it is printable text.
std::string to_label(std::string_view text);

std::string pci_address(uint64_t domain, uint64_t bus, uint64_t device, uint64_t function);

// Any spelling of a full address as "0000:03:00.0", or empty.
std::string to_pci_address(std::string_view text);

// The 32 hex digits of a UUID, or empty if it is junk or a filler such as all zeros.
std::string to_uuid(std::string_view text);
std::string dashed_uuid(std::string_view digits);

// The CUDA toolkit's stubs are for linking. Loaded, they print a warning and hide the real library.
inline bool is_stub(std::string_view path) { return path.substr(0, path.rfind('/')).ends_with("/stubs"); }

// A fixed buffer that a driver filled, perhaps to its very end.
inline std::string from_buffer(std::span<const char> buffer) {
  return std::string(trim(std::string(buffer.begin(), std::find(buffer.begin(), buffer.end(), '\0'))));
}

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

}  // namespace gpulane::discover
