// Runs a stage on one sample: gather a row, pass it through the steps, store it.
#pragma once

#include <string>
#include <vector>

#include "ops/gathers.h"
#include "ops/row.h"
#include "ops/steps.h"
#include "ops/taps.h"

namespace rocal {

#define ROCAL_ENUMERATOR(name) name,
enum class ElementId { ROCAL_FOR_EACH_ELEMENT(ROCAL_ENUMERATOR) };
enum class StepId { ROCAL_FOR_EACH_STEP(ROCAL_ENUMERATOR) };
enum class MapId { ROCAL_FOR_EACH_MAP(ROCAL_ENUMERATOR) };
#undef ROCAL_ENUMERATOR

constexpr bool is_levelwise(StepId id) {
#define ROCAL_OR(name) || id == StepId::name
  return false ROCAL_FOR_EACH_LEVELWISE_STEP(ROCAL_OR);
#undef ROCAL_OR
}

constexpr bool takes_arguments(MapId id) { return id != MapId::fish_eye_map; }

// Stands in for an index into a sample's arguments, where the stage has no such argument.
constexpr int kNoArg = -1;

// What is the same for every sample of every batch. The fields are those of Python's StageSpec.
struct Stage {
  struct Format {
    ElementId element;
    bool planar;
    int channels;
  };
  struct Gathering {
    Gather kind;
    Filter filter;
    bool antialias;
    MapId map;
    Edges edges;
    int taps_down, taps_across;
    int first_arg;
  };
  struct Step {
    StepId id;
    int first_arg, when_arg;
    u64 compiled;  // The address of a user's RowStep, which takes the place of `id`, or 0.
  };

  Format source, target, other;
  bool paired;
  Gathering gather;
  int measuring_arg;
  std::vector<Step> steps;
};

// A stage and the sample to run it on. The addresses are those of its first pixels.
struct StageCall {
  const Stage& stage;
  const StageSample& sample;
  const float* args;  // They start with the padding's value for each channel.
  const u8* source;
  const u8* other;
  u8* target;
};

void run_stage(const StageCall& call);

}  // namespace rocal
