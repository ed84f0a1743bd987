#include "discover/linux/sysroot.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <climits>
#include <memory>

#include "base/descriptor.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

using Kind = Touched::Kind;

constexpr size_t kLargestFile = 16 << 20;

Access from_errno() { return errno == EACCES || errno == EPERM ? Access::denied : Access::absent; }

Access read_all(const std::string& path, std::string& text) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) return from_errno();
  while (text.size() <= kLargestFile) {
    char buffer[8192];
    ssize_t count = ::read(file.get(), buffer, sizeof buffer);
    if (count == 0) return Access::granted;
    if (count > 0) text.append(buffer, static_cast<size_t>(count));
    if (count < 0 && errno != EINTR) return from_errno();  // KFD refuses here, not at open()
  }
  return Access::absent;
}

std::string read_link(const std::string& path) {
  char target[PATH_MAX];
  ssize_t size = readlink(path.c_str(), target, sizeof target);
  return size > 0 ? std::string(target, static_cast<size_t>(size)) : "";
}

}  // namespace

void Sysroot::note(Kind kind, const std::string& path, const std::string& content) const {
  if (journal_) journal_->push_back({kind, path, content});
}

bool Sysroot::marked_denied(const std::string& path) const {
  struct stat status;
  return !live() && (stat((folder_ + path + ".denied").c_str(), &status) == 0 ||
                     (stat((folder_ + path).c_str(), &status) == 0 && (status.st_mode & 0777) == 0));
}

std::string Sysroot::read(const std::string& path, Access* access) const {
  std::string text;
  Access result = marked_denied(path) ? Access::denied : read_all(folder_ + path, text);
  if (result != Access::granted) text.clear();
  if (result != Access::absent) note(Kind::file, result == Access::denied ? path + ".denied" : path, text);
  if (access) *access = result;
  return text;
}

std::optional<uint64_t> Sysroot::number(const std::string& path, int base) const {
  return to_number(read(path), base);
}

std::optional<double> Sysroot::scaled(const std::string& path, double unit) const {
  std::optional<uint64_t> value = path.empty() ? std::nullopt : number(path);
  return value ? std::optional(static_cast<double>(*value) / unit) : std::nullopt;
}

bool Sysroot::exists(const std::string& path) const {
  struct stat status;
  if (stat((folder_ + path).c_str(), &status) != 0) return false;
  note(S_ISDIR(status.st_mode) ? Kind::folder : Kind::file, path);
  return true;
}

std::vector<std::string> Sysroot::list(const std::string& path) const {
  std::vector<std::string> names;
  std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir((folder_ + path).c_str()), closedir);
  if (!folder) return names;
  note(Kind::folder, path);
  while (const dirent* entry = readdir(folder.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::sort(names.begin(), names.end(), [](const std::string& a, const std::string& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  return names;
}

std::vector<uint32_t> Sysroot::list_numbered(const std::string& path, std::string_view prefix) const {
  std::vector<uint32_t> numbers;
  for (const std::string& name : list(path)) {
    std::optional<uint64_t> number =
        name.starts_with(prefix) ? to_number(name.substr(prefix.size())) : std::nullopt;
    if (number && *number <= UINT16_MAX) numbers.push_back(static_cast<uint32_t>(*number));
  }
  return numbers;
}

std::string Sysroot::link_name(const std::string& path) const {
  std::string target = read_link(folder_ + path);
  if (target.empty()) return live() ? "" : to_label(read(path + ".link"));
  std::string name = to_label(split(target, '/').back());
  note(Kind::file, path + ".link", name + "\n");
  return name;
}

std::string Sysroot::link_target(const std::string& path) const {
  std::string target = to_label(read_link(folder_ + path));
  if (target.empty()) return live() ? "" : to_label(read(path + ".target"));
  note(Kind::file, path + ".target", target + "\n");
  return target;
}

Access Sysroot::device(const std::string& path) const {
  std::string full = folder_ + path;
  Access result = Access::granted;
  // A captured folder may be read-only.
  if (faccessat(AT_FDCWD, full.c_str(), live() ? R_OK | W_OK : R_OK, AT_EACCESS) != 0) result = from_errno();
  if (marked_denied(path)) result = Access::denied;
  if (result != Access::absent) note(Kind::file, result == Access::denied ? path + ".denied" : path);
  return result;
}

std::optional<bool> Sysroot::ask(const std::string& path,
                                 const std::function<std::optional<bool>()>& kernel) const {
  std::optional<uint64_t> answer = to_number(ask_text(path, [&] {
    std::optional<bool> said = kernel();
    return !said ? "" : *said ? "1" : "0";
  }));
  return answer ? std::optional(*answer != 0) : std::nullopt;
}

std::string Sysroot::ask_text(const std::string& path, const std::function<std::string()>& kernel) const {
  if (!live()) return read(path);
  std::string answer = kernel();
  if (!answer.empty()) note(Kind::file, path, answer + "\n");
  return answer;
}

}  // namespace gpulane::discover
