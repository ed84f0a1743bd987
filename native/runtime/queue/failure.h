// An error that one thread met and others are to raise.
#pragma once

#include <exception>
#include <new>

#include "base/error.h"

namespace gpulane {

struct Failure {
  ErrorKind kind = ErrorKind::internal;
  std::string message;
  uint64_t line = 0, column = 0;

  // Of the exception that is being handled.
  static Failure current() {
    try {
      throw;
    } catch (const Error& error) {
      return {error.kind, error.what(), error.line, error.column};
    } catch (const std::bad_alloc&) {
      return {ErrorKind::out_of_memory, "Out of memory."};  // short enough to need no allocation
    } catch (const std::exception& error) {
      return {ErrorKind::internal, error.what()};
    }
  }

  [[noreturn]] void raise() const { throw Error(kind, message, line, column); }
};

}  // namespace gpulane
