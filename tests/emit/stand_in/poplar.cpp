// The stand-in's tensors, graph and engine. It is strict where Poplar promises nothing: a compute set runs
// backwards and may not share a word between vertices, a Copy may not overlap, and unwritten memory is junk.
#include "vertices.hpp"

#include <cstdint>
#include <cstring>

namespace stand_in {

bool haveIpu = false, busy = false, faulty = false;
unsigned mostChips = 16, repeatLimit = 65535, listLimit = 4095, scattered = 0, misaligned = 0;
std::vector<std::string> classesRun;

struct GraphState {
  bool codelets = false;
  std::size_t sets = 0;
  std::vector<std::shared_ptr<Variable>> variables;
  std::vector<Vertex> vertices;
  std::map<std::string, Tensor> writes, reads;
};

static double junk(const Type &type, std::size_t i) {
  return type == HALF || type == FLOAT ? NAN : type == BOOL ? i / 3 % 2 : 12345;
}

// Who touches which words or elements of a variable. A writer may meet nobody else.
struct Claim {
  const Variable *variable;
  std::size_t begin, end, who;
};

static void claim(std::vector<Claim> &claims, const Tensor &tensor, std::size_t who, std::size_t grain) {
  for (const Span &span : tensor.spans)
    claims.push_back({span.variable.get(), span.begin / grain, (span.begin + span.size + grain - 1) / grain, who});
}

static void requireApart(const std::vector<Claim> &writes, const std::vector<Claim> &reads, const char *message) {
  std::map<const Variable *, std::vector<std::size_t>> writer;
  for (const std::vector<Claim> *claims : {&writes, &reads})
    for (const Claim &each : *claims) {
      if (claims == &reads && !writer.count(each.variable)) continue;
      std::vector<std::size_t> &who = writer[each.variable];
      who.resize(each.variable->values.size());
      for (std::size_t i = each.begin; i < each.end; ++i) {
        NEED(!who[i] || who[i] == each.who + 1, message);
        if (claims == &writes) who[i] = each.who + 1;
      }
    }
}

static void execute(const GraphState &graph, std::size_t set, bool onIpu) {
  std::vector<Claim> words, writes, reads;
  for (std::size_t v = graph.vertices.size(); v--;) {
    if (graph.vertices[v].set != set) continue;
    const Call call(graph.vertices[v], onIpu);
    classesRun.push_back(graph.vertices[v].name);
    for (const Tensor &tensor : call.written) claim(words, tensor, v, 4 / tensor.type.size), claim(writes, tensor, v, 1);
    for (const Tensor &tensor : call.read) claim(reads, tensor, v, 1);
  }
  requireApart(words, {}, "two vertices of a compute set write into one word");
  requireApart(writes, reads, "a vertex reads what another of its compute set writes");
}

static void copy(const Tensor &from, const Tensor &to) {
  std::vector<Claim> writes, reads;
  claim(writes, to, 0, 1), claim(reads, from, to.spans.size(), 1);
  for (std::size_t i = 0; i < writes.size(); ++i) writes[i].who = i;
  requireApart(writes, reads, "a Copy overlaps");
  const Cells source = cellsOf(from), destination = cellsOf(to);
  for (std::size_t i = 0; i < source.size(); ++i) *destination[i] = *source[i];
}

static std::uint16_t halfBits(double x) {
  const double size = std::fabs(x = roundTo(HALF, x));
  if (!std::isfinite(x)) return x != x ? 0x7e00 : 0x7c00 | (x < 0) << 15;
  const int power = size ? std::max(std::ilogb(size), -14) : -14;
  return (x < 0) << 15 | (((power + 14) << 10) + int(std::ldexp(size, 10 - power)));
}

static double halfValue(std::uint16_t bits) {
  const int power = bits >> 10 & 31, digits = bits & 1023;
  const double size = power == 31 ? (digits ? NAN : INFINITY) : std::ldexp(digits + 1024 * (power > 0), std::max(power, 1) - 25);
  return bits >> 15 ? -size : size;
}

static void encode(const Type &type, std::size_t size, double x, char *to) {
  union { std::uint16_t h; float f; std::uint32_t u; bool b; } value;
  if (size == 2) value.h = halfBits(x);
  else if (type == HALF || type == FLOAT) value.f = roundTo(type, x);
  else if (type == BOOL) value.b = x != 0;
  else value.u = (long long)x;
  std::memcpy(to, &value, size);
}

static double decode(const Type &type, std::size_t size, const char *from) {
  union { std::uint16_t h; float f; std::uint32_t u; bool b; } value;
  std::memcpy(&value, from, size);
  if (size == 2) return halfValue(value.h);
  return type == HALF || type == FLOAT ? value.f : type == BOOL ? value.b : roundTo(type, value.u);
}

}  // namespace stand_in

using namespace stand_in;

namespace poplar {

const Type HALF{"half", 2}, FLOAT{"float", 4}, INT{"int", 4}, UNSIGNED_INT{"unsigned int", 4},
    UNSIGNED_SHORT{"unsigned short", 2}, BOOL{"bool", 1};

bool Type::operator==(const Type &other) const { return name == other.name; }

std::vector<Device> DeviceManager::getDevices(TargetType type, unsigned ipus) const {
  std::vector<Device> found;
  if (haveIpu && ipus <= mostChips) found.emplace_back(Target{type, ipus, 1472});
  return found;
}

std::size_t Tensor::numElements() const {
  std::size_t count = 1;
  for (std::size_t size : dims) count *= size;
  return count;
}

Tensor Tensor::reshape(const std::vector<std::size_t> &shape) const {
  const Tensor view{type, shape, spans};
  NEED(view.numElements() == numElements(), "reshape changes the number of elements");
  return view;
}

Tensor Tensor::slice(std::size_t begin, std::size_t end) const {
  NEED(dims.size() == 1 && begin <= end && end <= dims[0], "a slice is out of range");
  Tensor view{type, {end - begin}, {}};
  std::size_t at = 0;
  for (const Span &span : spans) {
    const std::size_t lo = std::max(begin, at), hi = std::min(end, at + span.size);
    if (lo < hi) view.spans.push_back({span.variable, span.begin + lo - at, hi - lo});
    at += span.size;
  }
  return view;
}

Tensor concat(const std::vector<Tensor> &parts) {
  NEED(!parts.empty(), "concat of nothing");
  Tensor whole{parts[0].type, {0}, {}};
  for (const Tensor &part : parts) {
    NEED(part.type == whole.type && part.dims.size() == 1, "concat of unlike tensors");
    whole.dims[0] += part.dims[0];
    for (const Span &span : part.spans) {
      Span *last = whole.spans.empty() ? nullptr : &whole.spans.back();
      if (last && last->variable == span.variable && last->begin + last->size == span.begin) last->size += span.size;
      else whole.spans.push_back(span);
    }
  }
  return whole;
}

Tensor concat(const Tensor &first, const Tensor &second) { return concat(std::vector<Tensor>{first, second}); }

namespace program {
void Sequence::add(const Program &more) { actions.insert(actions.end(), more.actions.begin(), more.actions.end()); }
Execute::Execute(ComputeSet set) { actions.push_back({Action::Execute, {}, {}, set.index}); }
WriteUndef::WriteUndef(const Tensor &tensor) { actions.push_back({Action::WriteUndef, {}, tensor, 0}); }
Copy::Copy(const Tensor &from, const Tensor &to) {
  NEED(from.type == to.type && from.numElements() == to.numElements(), "a Copy between unlike tensors");
  actions.push_back({Action::Copy, from, to, 0});
}
}  // namespace program

Graph::Graph(const Target &target) : state(new GraphState), target(target) {}

Tensor Graph::addVariable(const Type &type, const std::vector<std::size_t> &shape, const std::string &) {
  Tensor made{type, shape, {}};
  const std::size_t size = made.numElements();
  state->variables.emplace_back(new Variable{std::vector<double>(size, junk(type, 0)), std::vector<int>(size, -1)});
  if (size) made.spans.push_back({state->variables.back(), 0, size});
  return made;
}

Tensor Graph::constant(const Type &type, const std::vector<std::size_t> &shape, std::size_t size,
                       const std::vector<double> &values) {
  NEED(size == type.size, "a constant's values have another type");
  const Tensor made = addVariable(type, shape);
  state->variables.back()->values = values, state->variables.back()->constant = true;
  return made;
}

void Graph::setTileMapping(const Tensor &tensor, unsigned tile) {
  NEED(tile < target.getNumTiles(), "no such tile");
  for (const Span &span : tensor.spans) std::fill_n(span.variable->tiles.data() + span.begin, span.size, tile);
}

void Graph::setTileMapping(const VertexRef &vertex, unsigned tile) {
  NEED(tile < target.getNumTiles(), "no such tile");
  state->vertices[vertex.index].tile = tile;
}

static void extend(std::vector<Interval> &intervals, std::size_t i) {
  if (!intervals.empty() && intervals.back().hi == i) ++intervals.back().hi;
  else intervals.push_back({i, i + 1});
}

std::vector<std::vector<Interval>> Graph::getTileMapping(const Tensor &tensor) const {
  std::vector<std::vector<Interval>> mapping(target.getNumTiles());
  std::size_t at = 0;
  for (const Span &span : tensor.spans)
    for (std::size_t i = 0; i < span.size; ++i) extend(mapping.at(span.variable->tiles[span.begin + i]), at++);
  return mapping;
}

std::vector<std::vector<Interval>> Graph::getSortedContiguousRegions(const Tensor &tensor,
                                                                     const std::vector<Interval> &regions) const {
  const Cells cells = cellsOf(tensor);
  std::map<const double *, std::size_t> byAddress;
  for (const Interval &region : regions)
    for (std::size_t i = region.lo; i < region.hi; ++i) byAddress[cells[i]] = i;
  std::vector<std::vector<Interval>> sorted;
  for (const auto &each : byAddress) {
    if (!byAddress.count(each.first - 1)) sorted.emplace_back();
    extend(sorted.back(), each.second);
  }
  return sorted;
}

ComputeSet Graph::addComputeSet(const std::string &) { return {state->sets++}; }

VertexRef Graph::addVertex(ComputeSet set, const std::string &className) {
  NEED(state->codelets, "popops' codelets are not loaded");
  state->vertices.push_back({className, set.index, -1, {}, {}, {}});
  return {state->vertices.size() - 1};
}

void Graph::connect(const FieldRef &f, const Tensor &tensor) { state->vertices[f.vertex].edges[f.name] = {tensor}; }
void Graph::connect(const FieldRef &f, const std::vector<Tensor> &list) { state->vertices[f.vertex].lists[f.name] = list; }
void Graph::setInitialValue(const FieldRef &f, double value) { state->vertices[f.vertex].values[f.name] = value; }
void Graph::createHostWrite(const std::string &name, const Tensor &tensor) { state->writes[name] = tensor; }
void Graph::createHostRead(const std::string &name, const Tensor &tensor) { state->reads[name] = tensor; }

Engine::Engine(const Graph &graph, const program::Program &prog) : graph(graph), prog(prog) {
  for (const auto &variable : graph.state->variables)
    for (int tile : variable->tiles) NEED(tile >= 0, "a tensor has no tile");
  for (const Vertex &vertex : graph.state->vertices) NEED(vertex.tile >= 0, "a vertex has no tile");
}

void Engine::run(unsigned index) {
  NEED(loaded && index == 0, "no such program is loaded");
  for (const program::Action &action : prog.actions) {
    if (action.what == action.Copy) copy(action.from, action.to);
    else if (action.what == action.Execute) execute(*graph.state, action.set, graph.getTarget().type == TargetType::IPU);
    else if (action.what == action.Clock) action.to.spans[0].variable->values = {double(action.set), 1};
    else for (double *cell : cellsOf(action.to)) *cell = junk(action.to.type, std::size_t(cell) / sizeof *cell);
  }
}

void Engine::writeTensor(const std::string &name, const void *begin, const void *end) {
  const Tensor &tensor = graph.state->writes.at(name);
  const std::size_t size = graph.getTarget().getTypeSize(tensor.type);
  const char *from = static_cast<const char *>(begin);
  NEED(from + size * tensor.numElements() == end, name + " has another size");
  for (double *cell : cellsOf(tensor)) *cell = decode(tensor.type, size, from), from += size;
}

void Engine::readTensor(const std::string &name, void *begin, void *end) {
  const Tensor &tensor = graph.state->reads.at(name);
  const std::size_t size = graph.getTarget().getTypeSize(tensor.type);
  char *to = static_cast<char *>(begin);
  NEED(to + size * tensor.numElements() == end, name + " has another size");
  for (const double *cell : cellsOf(tensor)) encode(tensor.type, size, *cell, to), to += size;
}

Tensor cycleCount(Graph &graph, program::Sequence &prog, unsigned tile, SyncType) {
  NEED(graph.getTarget().type == TargetType::IPU, "only an IPU counts cycles");
  const Tensor count = graph.addVariable(UNSIGNED_INT, {2});
  graph.setTileMapping(count, tile);
  std::size_t steps = 0;
  for (const program::Action &action : prog.actions) steps += action.what != action.WriteUndef;
  prog.actions.push_back({program::Action::Clock, {}, count, steps});
  return count;
}

void copyFloatToDeviceHalf(const Target &target, const float *from, void *to, std::size_t count) {
  const std::size_t size = target.getTypeSize(HALF);
  for (std::size_t i = 0; i < count; ++i) encode(HALF, size, from[i], static_cast<char *>(to) + i * size);
}

void copyDeviceHalfToFloat(const Target &target, const void *from, float *to, std::size_t count) {
  const std::size_t size = target.getTypeSize(HALF);
  for (std::size_t i = 0; i < count; ++i) to[i] = decode(HALF, size, static_cast<const char *>(from) + i * size);
}

}  // namespace poplar

void popops::addCodelets(poplar::Graph &graph) { graph.state->codelets = true; }

namespace poputil {

Argument::Argument(const char *text) : text(text) {}
Argument::Argument(const poplar::Type &type) : text(type.name) {}
Argument::Argument(bool truth) : text(truth ? "true" : "false") {}

std::string className(const char *name, std::initializer_list<Argument> arguments) {
  std::string text = name;
  for (const Argument &argument : arguments) text += (&argument == arguments.begin() ? "<" : ",") + argument.text;
  return text + ">";
}

}  // namespace poputil
