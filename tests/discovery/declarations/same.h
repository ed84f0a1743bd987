// Each file in this folder compiles only if a probe's own declarations agree with its vendor's header.
#pragma once

#include <cstddef>
#include <type_traits>

#define SAME(ours, theirs) static_assert(static_cast<long long>(ours) == static_cast<long long>(theirs))
#define SAME_FIELD(Ours, ours, Theirs, theirs)          \
  SAME(offsetof(Ours, ours), offsetof(Theirs, theirs)); \
  SAME(sizeof(Ours::ours), sizeof(Theirs::theirs))

// A pointer to a struct matches any other, since the fields are compared one by one.
template <class Type>
using Passed = std::conditional_t<std::is_class_v<std::remove_pointer_t<Type>>, void*, Type>;

// The vendors return an enum where the probes declare an int.
template <class Result, class... Arguments>
auto as_called(Result (*)(Arguments...))
    -> std::enable_if_t<sizeof(Result) == sizeof(int), int (*)(Passed<Arguments>...)>;

#define SAME_FUNCTION(Ours, theirs) \
  static_assert(std::is_same_v<decltype(as_called(Ours{})), decltype(as_called(&theirs))>)
