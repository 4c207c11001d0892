// An image's dtype, layout and number of channels, as a type.
#pragma once

#include "ops/element.h"

namespace rocal {

template <class ElementType, bool kIsPlanar, int kChannelCount>
struct Format : ElementType {
  using Element = ElementType;
  static constexpr bool kPlanar = kIsPlanar;
  static constexpr int kChannels = kChannelCount;
};

}  // namespace rocal
