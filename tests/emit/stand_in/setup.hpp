// Sets the stand-in up from the environment, before an emitted main starts.
#include <cstdlib>
#include <iostream>

static const bool isSetUp = [] {
  stand_in::haveIpu = std::getenv("IPU");
  stand_in::faulty = std::getenv("FAULTY");
  if (std::getenv("REPEATS")) stand_in::repeatLimit = 4;
  if (std::getenv("LISTS")) stand_in::listLimit = 1;
  if (std::getenv("MAPPING")) {  // a 3 by 4 tensor whose last row lies before its first, on tile 0
    poplar::Graph graph(poplar::Target{poplar::TargetType::IPU_MODEL, 1, 3});
    const poplar::Tensor memory = graph.addVariable(poplar::FLOAT, {12});
    graph.setTileMapping(memory.slice(0, 8), 0), graph.setTileMapping(memory.slice(8, 12), 2);
    printMapping(graph, poplar::concat(memory.slice(4, 12), memory.slice(0, 4)).reshape({3, 4}), std::cout);
    std::exit(0);
  }
  return true;
}();
