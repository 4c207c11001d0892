// Runs a stage on one sample: gather a row, pass it through the steps, store it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/steps.h"
#include "ops/taps.h"

namespace rocal {

#define ROCAL_ENUMERATOR(name) name,
enum class ElementId { ROCAL_FOR_EACH_ELEMENT(ROCAL_ENUMERATOR) };
enum class StepId { ROCAL_FOR_EACH_STEP(ROCAL_ENUMERATOR) };
#undef ROCAL_ENUMERATOR

// What is the same for every sample of every batch.
struct Stage {
  struct Step {
    StepId id;
    int first_arg;
  };

  int channels;  // 1 or 3.
  ElementId source_element;
  bool source_planar;
  ElementId target_element;
  bool target_planar;
  std::optional<Filter> filter;
  bool antialias;
  std::vector<Step> steps;
};

// `args` starts with the padding's value for each channel.
void run_stage(const Stage& stage, const StageSample& sample, const float* args, const u8* source,
               u8* target);

// The instruction sets that this processor can run stages with, best first.
std::vector<std::string> simd_levels();
std::string simd_level();
void set_simd_level(const std::string& name);

}  // namespace rocal
