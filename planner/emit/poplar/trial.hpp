// ---- Running a plan once, checked and timed. This part is the same in every emitted file. ----
#if !defined(TILEREDUCE_NO_MAIN) && !defined(TILEREDUCE_TRIAL_1)
#define TILEREDUCE_TRIAL_1

#include <poplar/CycleCount.hpp>
#include <poplar/DeviceManager.hpp>
#include <poplar/Engine.hpp>
#include <poplar/IPUModel.hpp>
#include <popops/codelets.hpp>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>

namespace tilereduce {

using Values = std::vector<double>;

// What to compute on the host, on which data, and how near the device must come.
struct Trial {
  std::vector<bool> reduced;  // by axis
  double identity;
  double (*combine)(double sofar, double x);
  double (*finish)(double total, double old);
  Values usual, rare;  // the inputs; about one for each output is rare
  double relative, absolute, largest;
};

// A free IPU device with the plan's chips. Failing that, a simulator, and `whyNot` gets the reason.
inline poplar::Device findDevice(const Plan &plan, std::string &whyNot) {
  poplar::DeviceManager manager = poplar::DeviceManager::createDeviceManager();
  std::vector<poplar::Device> devices = manager.getDevices(poplar::TargetType::IPU, plan.chips);
  for (poplar::Device &device : devices)
    if (device.attach()) return std::move(device);
  const std::string chips = std::to_string(plan.chips) + (plan.chips > 1 ? " chips" : " chip");
  if (!devices.empty()) whyNot = "every IPU device with " + chips + " is busy, or cannot be attached";
  else if (!manager.getDevices(poplar::TargetType::IPU, 1).empty()) whyNot = "no IPU device has " + chips;
  else whyNot = "there is no IPU";
  poplar::IPUModel model;
  model.numIPUs = plan.chips;
  model.tilesPerIPU = plan.tilesPerChip;
  return model.createDevice();
}

template <typename T>
void convert(Values &values, std::vector<char> &bytes, bool toBytes) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    T value = toBytes ? T(values[i]) : T();
    if (toBytes) std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
    else std::memcpy(&value, &bytes[i * sizeof(T)], sizeof(T));
    values[i] = value;
  }
}

// Writes `values` to the tensor called `name`, or reads them from it.
inline void transfer(poplar::Engine &engine, const poplar::Target &target, const std::string &name,
                     const poplar::Type &type, Values &values, bool write) {
  if (values.empty()) return;
  std::vector<char> bytes(values.size() * target.getTypeSize(type));
  if (!write) engine.readTensor(name, bytes.data(), bytes.data() + bytes.size());
  if (type == poplar::HALF) {
    std::vector<float> floats(values.begin(), values.end());
    if (write) poplar::copyFloatToDeviceHalf(target, floats.data(), bytes.data(), floats.size());
    else poplar::copyDeviceHalfToFloat(target, bytes.data(), floats.data(), floats.size());
    values.assign(floats.begin(), floats.end());
  } else if (type == poplar::FLOAT) convert<float>(values, bytes, write);
  else if (type == poplar::INT) convert<int>(values, bytes, write);
  else if (type == poplar::UNSIGNED_INT) convert<unsigned>(values, bytes, write);
  else convert<bool>(values, bytes, write);
  if (write) engine.writeTensor(name, bytes.data(), bytes.data() + bytes.size());
}

inline Values onHost(const Plan &plan, const Trial &trial, const Values &input, const Values &old) {
  Values result(old.size(), trial.identity);
  for (std::size_t i = 0; i < input.size(); ++i) {
    std::size_t rest = i, output = 0, stride = 1;
    for (std::size_t axis = plan.shape.size(); axis--; rest /= plan.shape[axis]) {
      if (trial.reduced[axis]) continue;
      output += rest % plan.shape[axis] * stride;
      stride *= plan.shape[axis];
    }
    result[output] = trial.combine(result[output], input[i]);
  }
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = trial.finish(result[i], old[i]);
  return result;
}

// Whether every copy of every output is right. `got` has the pieces end to end.
inline bool agrees(const Trial &trial, const Result &result, const Values &got, const Values &wanted) {
  const auto clipped = [&](double x) { return x != x ? x : std::max(-trial.largest, std::min(x, trial.largest)); };
  std::size_t at = 0;
  for (const Piece &piece : result.pieces) {
    for (std::size_t i = piece.begin; i < piece.begin + piece.tensor.numElements(); ++i, ++at) {
      const double want = clipped(wanted[i]);
      if (std::fabs(clipped(got[at]) - want) <= trial.absolute + trial.relative * std::fabs(want)) continue;
      std::fprintf(stderr, "wrong: output %zu on tile %u is %g, not %g\n", i, piece.tile, got[at], wanted[i]);
      return false;
    }
  }
  return true;
}

// Returns the exit status. `schedule` names the schedule's file in the row for `tilereduce fit`.
inline int run(const Plan &plan, const Trial &trial, const std::string &schedule) {
  std::string whyNotTimed;
  poplar::Device device = findDevice(plan, whyNotTimed);
  const poplar::Target target = device.getTarget();
  const bool timed = target.getTargetType() == poplar::TargetType::IPU;
  poplar::Graph graph(target);
  popops::addCodelets(graph);

  const Input input = Builder(graph, plan).createInput();
  const Tensor old = graph.addVariable(plan.outType, plan.outShape, "old");
  const std::size_t outputs = old.numElements(), tiles = target.getNumTiles();
  for (std::size_t tile = 0; tile < tiles; ++tile)
    graph.setTileMapping(old.flatten().slice(outputs * tile / tiles, outputs * (tile + 1) / tiles), tile);
  Sequence prog, steps;
  const Result result = Builder(graph, plan).add(input, &old, prog, steps);
  if (timed) {
    const poplar::SyncType sync = plan.chips > 1 ? poplar::SyncType::EXTERNAL : poplar::SyncType::INTERNAL;
    graph.createHostRead("cycles", poplar::cycleCount(graph, steps, 0, sync));
  }
  prog.add(steps);
  std::vector<Tensor> copies;
  for (const Piece &piece : result.pieces) copies.push_back(piece.tensor);

  Values x(input.tensor.numElements()), before(outputs), got(outputs ? poplar::concat(copies).numElements() : 0);
  std::mt19937 random(1);
  for (double &value : x) {
    const Values &from = random() % (x.size() / outputs + 1) ? trial.usual : trial.rare;
    value = from[random() % from.size()];
  }
  for (double &value : before) value = trial.usual[random() % trial.usual.size()];
  if (!x.empty()) graph.createHostWrite("input", input.tensor);
  if (outputs && plan.update) graph.createHostWrite("old", old);
  if (outputs) graph.createHostRead("result", poplar::concat(copies));

  poplar::Engine engine(graph, prog);
  engine.load(device);
  transfer(engine, target, "input", plan.buffers[0].type, x, true);
  if (plan.update) transfer(engine, target, "old", plan.outType, before, true);
  engine.run(0);
  transfer(engine, target, "result", plan.outType, got, false);
  if (!agrees(trial, result, got, onHost(plan, trial, x, before))) return 1;
  if (!timed) {
    std::fprintf(stderr, "the result is right on IPUModel; no cycles were measured, since %s\n", whyNotTimed.c_str());
    return 0;
  }
  std::fprintf(stderr, "the result is right\n");
  std::uint32_t cycles[2];  // the low word first
  engine.readTensor("cycles", cycles, cycles + 2);
  std::string quoted;
  for (char c : schedule) quoted.append(c == '"' ? 2 : 1, c);
  std::printf("schedule,cycles\n\"%s\",%llu\n", quoted.c_str(), cycles[0] + (1ull << 32) * cycles[1]);
  return 0;
}

}  // namespace tilereduce
#endif
