#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/offer.h"
#include "base/thread.h"

namespace gpulane {
namespace {

// The pause before another try, when this process has no descriptor left with which to accept a caller.
constexpr auto kRetryPause = std::chrono::milliseconds(20);
constexpr size_t kNameOffset = offsetof(sockaddr_un, sun_path) + 1;

int checked(int result, const char* call) {
  if (result >= 0) return result;
  int code = errno;
  if (code == EMFILE || code == ENFILE) {
    fail(ErrorKind::out_of_memory,
         "This process may open no more files, and a shared buffer keeps a few open. Raise `ulimit -n`, or "
         "share one large buffer and take views of it.");
  }
  fail(code == ENOMEM || code == ENOBUFS ? ErrorKind::out_of_memory : ErrorKind::unsupported,
       "Memory cannot be shared, because ", call, " failed: ", std::generic_category().message(code), ".");
}

Descriptor listen_at_random_address() {
  std::random_device random;
  std::array<uint8_t, 16> bytes;
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
  std::string name = concat("gpulane-", hex(bytes));
  sockaddr_un address{AF_UNIX};
  name.copy(address.sun_path + 1, name.size());
  // It does not block, since another holder may take a caller first.
  Descriptor listener(checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"));
  checked(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), kNameOffset + name.size()), "bind");
  checked(listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

bool is_same_user(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

// A caller that gets nothing tries again, so a failure needs no report.
void send_with_descriptors(int connection, const std::string& text, std::array<int, 2> descriptors) {
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptors)] = {};
  iovec data{const_cast<char*>(text.data()), text.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof descriptors);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof descriptors);
  sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace

// One thread answers for all of a process's offers, and runs only while there are some.
class OfferServer {
 public:
  // It is never destroyed, as its thread may outlive main().
  static OfferServer& get() {
    static OfferServer& server = []() -> OfferServer& {
      pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); }, [] { get().after_fork(); });
      return *std::make_unique<OfferServer>().release();
    }();
    return server;
  }

  void add(Offer& offer) {
    std::lock_guard lock(mutex_);
    std::shared_ptr<Watch> watch = watch_ ? watch_ : std::make_shared<Watch>();
    watch->add(offer.listener_.get());
    if (!watch_ && !start_thread([this, watch] { serve(*watch); }))
      fail(ErrorKind::out_of_memory, "The system has no thread with which to share memory.");
    watch_ = std::move(watch);
    offers_[offer.listener_.get()] = &offer;
  }

  void remove(Offer& offer) noexcept {
    std::lock_guard lock(mutex_);
    if (!offers_.erase(offer.listener_.get())) return;
    // Closing it would not take it out of the set, because other holders keep the socket open.
    epoll_ctl(watch_->events.get(), EPOLL_CTL_DEL, offer.listener_.get(), nullptr);
    if (offers_.empty()) eventfd_write(std::exchange(watch_, nullptr)->stop.get(), 1);
  }

 private:
  struct Watch {
    Descriptor events{checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
    Descriptor stop{checked(eventfd(0, EFD_CLOEXEC), "eventfd")};

    Watch() { add(stop.get()); }
    void add(int fd) {
      epoll_event event{EPOLLIN, {.fd = fd}};
      checked(epoll_ctl(events.get(), EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    }
  };

  void serve(const Watch& watch) {
    for (epoll_event event;;) {
      int ready = epoll_wait(watch.events.get(), &event, 1, -1);
      if (ready < 0 && errno == EINTR) continue;
      if (ready < 0 || event.data.fd == watch.stop.get()) return;
      if (!answer(event.data.fd)) std::this_thread::sleep_for(kRetryPause);
    }
  }

  // Returns false if a caller is waiting and cannot be accepted.
  bool answer(int listener) {
    std::lock_guard lock(mutex_);
    auto found = offers_.find(listener);
    if (found == offers_.end()) return true;
    Descriptor connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection) return errno == EAGAIN;
    if (is_same_user(connection.get()))
      send_with_descriptors(connection.get(), found->second->message_,
                            {found->second->offered_.get(), listener});
    return true;
  }

  // A forked child has no thread to answer, so it must not keep the names alive.
  void after_fork() {
    for (auto [listener, offer] : offers_) {
      offer->offered_.reset(-1);
      offer->listener_.reset(-1);
    }
    offers_.clear();
    if (auto watch = std::exchange(watch_, nullptr)) {
      watch->events.reset(-1);
      watch->stop.reset(-1);
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::map<int, Offer*> offers_;  // by their listeners
  std::shared_ptr<Watch> watch_;  // set while there are offers
};

Descriptor duplicate(int fd) { return Descriptor(checked(fcntl(fd, F_DUPFD_CLOEXEC, 0), "fcntl")); }

void check_room_for_descriptors() {
  std::array<Descriptor, 2> trial;
  for (Descriptor& one : trial) one.reset(checked(eventfd(0, EFD_CLOEXEC), "eventfd"));
}

Offer::Offer(Descriptor offered, std::string message)
    : Offer(std::move(offered), std::move(message), listen_at_random_address()) {}

Offer::Offer(Descriptor offered, std::string message, Descriptor listener)
    : offered_(std::move(offered)), listener_(std::move(listener)), message_(std::move(message)) {
  OfferServer::get().add(*this);
}

Offer::~Offer() { OfferServer::get().remove(*this); }

std::string Offer::address() const {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  checked(getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return {address.sun_path + 1, size - kNameOffset};
}

}  // namespace gpulane
