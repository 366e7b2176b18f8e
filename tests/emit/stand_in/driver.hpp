// Uses an emitted reduction as its user would, on data from the standard input, and prints a line of results:
// the result, every copy of it, the scattered and the misaligned edges, and the classes that ran.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <set>

using AddReduction = tilereduce::Result(poplar::Graph &, const tilereduce::Input &, const poplar::Tensor &old,
                                        poplar::program::Sequence &);

inline void printValues(const tilereduce::Values &values) {
  for (double value : values) std::printf("%.17g ", value);
  std::printf("|");
}

inline tilereduce::Values readValues(std::size_t count) {
  tilereduce::Values values(count);
  for (double &value : values)
    if (std::scanf("%lf", &value) != 1) throw std::runtime_error("too little data");
  return values;
}

// With `ownInput` the input is one variable on tile 0, wherever the plan wants it.
inline void drive(const tilereduce::Plan &plan, tilereduce::Input createInput(poplar::Graph &), AddReduction add,
                  bool ownInput) {
  using namespace tilereduce;
  std::string whyNot;
  const poplar::Device device = findDevice(plan, whyNot);
  const poplar::Target &target = device.getTarget();
  poplar::Graph graph(target);
  popops::addCodelets(graph);
  const Input input = ownInput ? Input(graph.addVariable(plan.buffers[0].type, plan.shape)) : createInput(graph);
  const Tensor old = graph.addVariable(plan.outType, plan.outShape);
  graph.setTileMapping(old, 0);
  if (ownInput) graph.setTileMapping(input.tensor, 0);
  Values x = readValues(input.tensor.numElements()), before = readValues(old.numElements());

  Sequence prog;
  const Result result = add(graph, input, old, prog);
  if (result.tensor.shape() != plan.outShape) throw std::runtime_error("the result has the wrong shape");
  graph.createHostWrite("x", input.tensor), graph.createHostWrite("old", old);
  graph.createHostRead("y", result.tensor);
  for (std::size_t i = 0; i < result.pieces.size(); ++i) graph.createHostRead(std::to_string(i), result.pieces[i].tensor);
  poplar::Engine engine(graph, prog);
  engine.load(device);
  transfer(engine, target, "x", plan.buffers[0].type, x, true);
  transfer(engine, target, "old", plan.outType, before, true);
  stand_in::scattered = stand_in::misaligned = 0, stand_in::classesRun.clear();
  engine.run(0);

  Values y(before.size()), copies;
  transfer(engine, target, "y", plan.outType, y, false);
  for (std::size_t i = 0; i < result.pieces.size(); ++i) {
    const Piece &piece = result.pieces[i];
    Values part(piece.tensor.numElements());
    transfer(engine, target, std::to_string(i), plan.outType, part, false);
    for (std::size_t j = 0; j < part.size(); ++j)
      for (double each : {double(piece.tile), double(piece.begin + j), part[j]}) copies.push_back(each);
  }
  printValues(y), printValues(copies), printValues({double(stand_in::scattered), double(stand_in::misaligned)});
  for (const std::string &name : std::set<std::string>(stand_in::classesRun.begin(), stand_in::classesRun.end()))
    std::printf("%s;", name.c_str());
}

template <tilereduce::Result add(poplar::Graph &, const tilereduce::Input &, poplar::program::Sequence &)>
tilereduce::Result withoutOld(poplar::Graph &graph, const tilereduce::Input &input, const poplar::Tensor &,
                              poplar::program::Sequence &prog) {
  return add(graph, input, prog);
}

// After an @: what `drive` prints, then what the emitted main prints, and its exit status.
inline void both(tilereduce::Plan plan(), tilereduce::Input createInput(poplar::Graph &), AddReduction add,
                 int itsMain(int, char **), bool ownInput, bool onIpu) {
  stand_in::haveIpu = onIpu;
  std::printf("@");
  try {
    drive(plan(), createInput, add, ownInput);
  } catch (const std::exception &error) {
    std::printf("error: %s", error.what());
  }
  std::printf("|");
  std::printf("|%d", itsMain(0, nullptr));
}

// An emitted main, or the manual's printMapping, with the stand-in set up from the environment.
inline int trial(int itsMain(int, char **), int argc, char **argv) {
  stand_in::haveIpu = std::getenv("IPU");
  stand_in::busy = std::getenv("BUSY");
  if (std::getenv("ONE_CHIP")) stand_in::mostChips = 1;
  stand_in::faulty = std::getenv("FAULTY");
  if (std::getenv("REPEATS")) stand_in::repeatLimit = 4;
  if (std::getenv("LISTS")) stand_in::listLimit = 1;
  if (std::getenv("MAPPING")) {  // a 3 by 4 tensor whose last row lies before its first, on tile 0
    poplar::Graph graph(poplar::Target{poplar::TargetType::IPU_MODEL, 1, 3});
    const poplar::Tensor memory = graph.addVariable(poplar::FLOAT, {12});
    graph.setTileMapping(memory.slice(0, 8), 0), graph.setTileMapping(memory.slice(8, 12), 2);
    printMapping(graph, poplar::concat(memory.slice(4, 12), memory.slice(0, 4)).reshape({3, 4}), std::cout);
    return 0;
  }
  return itsMain(argc, argv);
}
