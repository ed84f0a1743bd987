// Every read of /proc, /sys, /dev and /etc goes through here, so that a captured machine replays
// through the same code as a live one. A capture is plain files, which any archive can hold: NAME.denied
// says that NAME may not be opened, and NAME.link or NAME.target has the target of the link NAME.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "discover/platform.h"

namespace gpulane::discover {

enum class Access { granted, absent, denied };

class Sysroot {
 public:
  // Empty `folder` is the live machine. In any other, a file with mode 000 is denied, even to root.
  explicit Sysroot(std::string folder, std::vector<Touched>* journal = nullptr)
      : folder_(std::move(folder)), journal_(journal) {}

  bool live() const { return folder_.empty(); }

  // For a thread that may outlive the journal.
  Sysroot without_journal() const { return Sysroot(folder_); }
  bool has_journal() const { return journal_ != nullptr; }

  // Empty if it cannot be read.
  std::string read(const std::string& path, Access* access = nullptr) const;
  std::optional<uint64_t> number(const std::string& path, int base = 10) const;
  // The number in a file, in units of `unit`. Nothing for an empty path.
  std::optional<double> scaled(const std::string& path, double unit) const;

  bool exists(const std::string& path) const;

  // Sorted, shorter names first, so that numbers are in order.
  std::vector<std::string> list(const std::string& path) const;

  // The numbers of the entries that are named as in "node0".
  std::vector<uint32_t> list_numbered(const std::string& path, std::string_view prefix) const;

  // The last component of a link's target, or empty.
  std::string link_name(const std::string& path) const;

  // All of it.
  std::string link_target(const std::string& path) const;

  // Whether a device node could be opened to read and write. Does not open it.
  Access device(const std::string& path) const;

  // Asks the live kernel a question that no file answers. A capture keeps the answer at `path`.
  std::optional<bool> ask(const std::string& path, const std::function<std::optional<bool>()>& kernel) const;

  // Likewise for text, which is empty if there is no answer.
  std::string ask_text(const std::string& path, const std::function<std::string()>& kernel) const;

 private:
  bool marked_denied(const std::string& path) const;
  void note(Touched::Kind kind, const std::string& path, const std::string& content = "") const;

  std::string folder_;
  std::vector<Touched>* journal_;
};

}  // namespace gpulane::discover
