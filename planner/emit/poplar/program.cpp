$heading

$graph
$trial
// ---- This plan. ----
#ifndef TILEREDUCE_NAME
#define TILEREDUCE_NAME reduction
#endif

namespace TILEREDUCE_NAME {

$tables

inline tilereduce::Plan plan() {
  using namespace poplar;
  using poputil::templateVertex;
  using tilereduce::Form;
  tilereduce::Plan p;
$plan
  return p;
}

// A tensor that lies where the plan expects its input. Fill `.tensor`, and pass the whole to addReduction.
inline tilereduce::Input createInput(poplar::Graph &graph) {
  return tilereduce::Builder(graph, plan()).createInput();
}

// Adds the reduction of `input` to `prog`. Call popops::addCodelets(graph) first. Any tensor of the right
// shape and type will do; if it lies elsewhere than planned, Poplar adds the copies that move it.
inline tilereduce::Result addReduction(poplar::Graph &graph, const tilereduce::Input &input,$old_parameter
                                       poplar::program::Sequence &prog) {
  return tilereduce::Builder(graph, plan()).add(input, $old, prog, prog);
}

#ifndef TILEREDUCE_NO_MAIN
inline tilereduce::Trial trial() {
  tilereduce::Trial t;
$check
  return t;
}
#endif

}  // namespace TILEREDUCE_NAME

#ifndef TILEREDUCE_NO_MAIN
int main(int argc, char **argv) {
  try {
    const char *schedule = argc > 1 ? argv[1] : "schedule.json";
    return tilereduce::run(TILEREDUCE_NAME::plan(), TILEREDUCE_NAME::trial(), schedule);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
#endif
#undef TILEREDUCE_NAME
