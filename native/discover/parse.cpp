#include "discover/parse.h"

#include <charconv>
#include <cstdio>

#include "base/text.h"

namespace gpulane::discover {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

}  // namespace

std::string_view trim(std::string_view text) {
  size_t first = text.find_first_not_of(kSpace);
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at; (at = text.find(separator)) != text.npos; text.remove_prefix(at + 1)) {
    parts.push_back(text.substr(0, at));
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> parts;
  while (!(text = trim(text)).empty()) {
    parts.push_back(text.substr(0, text.find_first_of(kSpace)));
    text.remove_prefix(parts.back().size());
  }
  return parts;
}

std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator) {
  size_t at = text.find(separator);
  return {text.substr(0, at), at == text.npos ? "" : text.substr(at + 1)};
}

std::optional<uint64_t> to_number(std::string_view text, int base) {
  text = trim(text);
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  uint64_t value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return {};
  return value;
}

std::optional<std::string_view> field(std::string_view text, std::string_view key) {
  for (size_t at = 0; (at = text.find(key, at)) != text.npos; ++at) {
    if (at > 0 && text[at - 1] != '\n') continue;
    std::string_view rest = cut(text.substr(at + key.size()), '\n').first;
    if (rest.empty() || std::string_view(":= \t").find(rest[0]) == rest.npos) continue;
    rest = trim(rest);
    return rest.starts_with(':') || rest.starts_with('=') ? trim(rest.substr(1)) : rest;
  }
  return {};
}

std::optional<uint64_t> number_field(std::string_view text, std::string_view key) {
  return to_number(field(text, key).value_or(""));
}

std::vector<uint32_t> to_cpu_list(std::string_view text) {
  constexpr uint64_t kMostCpus = 1 << 16;
  std::vector<uint32_t> cpus;
  for (std::string_view range : split(text, ',')) {
    auto [from, to] = cut(range, '-');
    std::optional<uint64_t> first = to_number(from), last = from == range ? first : to_number(to);
    if (!first || !last || *first > *last || *last >= kMostCpus || cpus.size() > kMostCpus) return {};
    for (uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.push_back(static_cast<uint32_t>(cpu));
  }
  std::sort(cpus.begin(), cpus.end());
  cpus.erase(std::unique(cpus.begin(), cpus.end()), cpus.end());
  return cpus;
}

std::vector<uint32_t> from_cpu_mask(std::string_view text) {
  std::vector<std::string_view> groups = split(text, ',');
  std::vector<uint32_t> cpus;
  for (uint32_t group = 0; group < groups.size(); ++group) {
    std::optional<uint64_t> bits = to_number(groups[groups.size() - 1 - group], 16);
    if (!bits || *bits > UINT32_MAX || group >= 2048) return {};
    for (uint32_t bit = 0; bit < 32; ++bit) {
      if (*bits >> bit & 1) cpus.push_back(group * 32 + bit);
    }
  }
  return cpus;
}

std::string to_label(std::string_view text) {
  text = trim(cut(text, '\n').first);
  if (text.ends_with('\0')) text.remove_suffix(1);  // as in the device tree
  bool printable = std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
  return printable && text.size() <= 256 ? std::string(text) : "";
}

std::string pci_address(uint64_t domain, uint64_t bus, uint64_t device, uint64_t function) {
  if (domain > UINT32_MAX || bus > 0xff || device > 0x1f || function > 7) return "";
  char text[24];
  std::snprintf(text, sizeof text, "%04x:%02x:%02x.%x", static_cast<unsigned>(domain),
                static_cast<unsigned>(bus), static_cast<unsigned>(device), static_cast<unsigned>(function));
  return text;
}

std::string to_pci_address(std::string_view text) {
  auto [domain, rest] = cut(text, ':');
  auto [bus, slot] = cut(rest, ':');
  auto [device, function] = cut(slot, '.');
  auto number = [](std::string_view part) { return to_number(part, 16).value_or(UINT64_MAX); };
  return pci_address(number(domain), number(bus), number(device), number(function));
}

std::string to_uuid(std::string_view text) {
  if (text.starts_with("GPU-") || text.starts_with("MIG-")) text.remove_prefix(4);
  std::string digits = lower(text);
  std::erase(digits, '-');
  if (digits.size() != 32 || digits.find_first_not_of("0123456789abcdef") != digits.npos) return "";
  return digits == std::string(32, '0') || digits == std::string(32, 'f') ? "" : digits;
}

std::string dashed_uuid(std::string_view digits) {
  return concat(digits.substr(0, 8), "-", digits.substr(8, 4), "-", digits.substr(12, 4), "-",
                digits.substr(16, 4), "-", digits.substr(20));
}

}  // namespace gpulane::discover
