#include <pthread.h>

#include <memory>
#include <new>

#include "base/thread.h"

namespace gpulane {
namespace {

using Work = std::function<void()>;

void* run(void* work) {
  (*std::unique_ptr<Work>(static_cast<Work*>(work)))();
  return nullptr;
}

}  // namespace

bool start_thread(Work work) noexcept try {
  auto owned = std::make_unique<Work>(std::move(work));
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return false;
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, kThreadStackBytes);
  pthread_t thread;
  bool started = pthread_create(&thread, &attributes, run, owned.get()) == 0;
  pthread_attr_destroy(&attributes);
  if (started) static_cast<void>(owned.release());  // the thread owns it now
  return started;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace gpulane
