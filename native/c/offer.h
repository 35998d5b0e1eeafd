// How the hook hands libtilewise a call that was meant for cuBLAS. It is no part of the interface.
#pragma once

#include "c/call.h"

namespace tilewise::c {

enum class Activation { none, relu, gelu_tanh };

struct Offer {
  Call call;
  // What beta multiplies in place of c, if it has data. A bias has a leading dimension of zero.
  Matrix addend{nullptr, kNoType, 0};
  Activation activation = Activation::none;
};

enum class Answer {
  taken,
  declined,       // By the planner.
  unsupported,    // Or invalid, which cuBLAS will say.
  other_context,  // Than the GPU's primary one.
  no_memory,
  broken,   // Later calls would fail too.
  spoiled,  // Broken, and the result may hold other values than cuBLAS would need.
};

}  // namespace tilewise::c

// `precision` is a name, or empty for the call's own. tilewiseGetLastError says what is broken.
extern "C" [[gnu::visibility("default")]] tilewise::c::Answer tilewiseAnswerOffer(
    const tilewise::c::Offer* offer, const char* precision);
