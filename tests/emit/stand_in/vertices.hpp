// The stand-in's vertices. Each knows only its class name and its fields, as a vertex on a tile does.
// A class, field or value that PopLibs' codelets would not take is an error.
#pragma once

#include "poplar.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

namespace stand_in {

using poplar::BOOL, poplar::FLOAT, poplar::HALF, poplar::INT, poplar::UNSIGNED_INT;
using poplar::Tensor, poplar::Type;

#define NEED(holds, message) ((holds) ? void() : throw std::runtime_error(std::string("stand-in: ") + (message)))

struct Variable {
  std::vector<double> values;
  std::vector<int> tiles;
  bool constant = false;
};

struct Vertex {
  std::string name;
  std::size_t set;
  int tile = -1;
  std::map<std::string, std::vector<Tensor>> edges, lists;
  std::map<std::string, double> values;
};

inline double roundTo(const Type &type, double x) {
  if (type == FLOAT) return float(x);
  if (type == BOOL) return x != 0;
  if (type == HALF) {
    if (!std::isfinite(x) || x == 0) return x;
    const int last = std::max(std::ilogb(x), -14) - 10;
    x = std::ldexp(std::nearbyint(std::ldexp(x, -last)), last);
    return std::fabs(x) > 65504 ? x * INFINITY : x;
  }
  const long long whole = std::fabs(x) < 9e18 ? (long long)x : 0;
  return type == INT ? double(int(whole)) : double(unsigned(whole));
}

using Cells = std::vector<double *>;

inline Cells cellsOf(const Tensor &tensor) {
  Cells cells;
  for (const Span &span : tensor.spans)
    for (std::size_t i = 0; i < span.size; ++i) cells.push_back(&span.variable->values[span.begin + i]);
  return cells;
}

// One run of one vertex.
class Call {
 public:
  std::vector<Tensor> read, written;

  Call(const Vertex &vertex, bool onIpu) : vertex(vertex), onIpu(onIpu) {
    const std::string &name = vertex.name;
    std::size_t at = name.find('<');
    NEED(at != std::string::npos && name.back() == '>', "no class " + name);
    const std::string base = name.substr(0, at);
    for (std::size_t end; at + 1 < name.size(); at = end) {
      end = name.find_first_of(",>", at + 1);
      arguments.push_back(name.substr(at + 1, end - at - 1));
    }
    if (base == "popops::Cast1DSingleWorker" && arguments.size() == 2) cast();
    else if (base == "popops::Fill" && arguments.size() == 1) fill();
    else if (base == "popops::BinaryOp2D" && arguments.size() == 2) binary();
    else if (base == "popops::Reduce" && arguments.size() == 5) reduce(false);
    else if (base == "popops::ScaledReduce" && arguments.size() == 5) reduce(true);
    else if (base == "popops::ContinuousReduce" && arguments.size() == 4) reduce(false);
    else if (base == "popops::ScaledContinuousReduce" && arguments.size() == 4) reduce(true);
    else NEED(false, "no class " + name);
    NEED(used == vertex.edges.size() + vertex.lists.size() + vertex.values.size(), name + " has no such field");
  }

 private:
  const Vertex &vertex;
  const bool onIpu;
  std::vector<std::string> arguments;
  std::size_t used = 0;
  std::string op;
  Type in{}, out{};
  bool update = false, scaled = false;
  double k = 1;

  static bool floating(const Type &type) { return type == HALF || type == FLOAT; }

  Type typeAt(std::size_t place) const {
    for (const Type &type : {HALF, FLOAT, INT, UNSIGNED_INT, BOOL})
      if (type.toString() == arguments[place]) return type;
    throw std::runtime_error("stand-in: no class " + vertex.name);
  }

  std::string wordAt(std::size_t place, const std::string &prefix) const {
    NEED(arguments[place].rfind(prefix, 0) == 0, "no class " + vertex.name);
    return arguments[place].substr(prefix.size());
  }

  std::vector<Cells> edges(bool list, const std::string &field, const Type &type, std::size_t alignment, bool output) {
    const auto &fields = list ? vertex.lists : vertex.edges;
    NEED(fields.count(field), vertex.name + " lacks " + field);
    ++used;
    std::vector<Cells> all;
    for (const Tensor &tensor : fields.at(field)) {
      NEED(tensor.type == type && tensor.dims.size() == 1 && tensor.numElements(), field + " has the wrong form");
      const Span &span = tensor.spans[0];
      NEED(!output || !span.variable->constant, field + " is a constant");
      if (tensor.spans.size() > 1 || span.variable->tiles[span.begin] != vertex.tile) ++scattered;
      else if (span.begin * type.size % alignment) ++misaligned;
      (output ? written : read).push_back(tensor);
      all.push_back(cellsOf(tensor));
    }
    return all;
  }

  Cells edge(const std::string &field, const Type &type, std::size_t alignment, bool output = false) {
    return edges(false, field, type, alignment, output)[0];
  }

  double value(const std::string &field) {
    NEED(vertex.values.count(field), vertex.name + " lacks " + field);
    ++used;
    return vertex.values.at(field);
  }

  std::size_t count(const std::string &field) {
    const double n = value(field);
    NEED(n <= 65535, field + " overflows");
    return n;
  }

  double combine(double a, double x) const {
    if (op == "Add" || op == "ADD") return a + x;
    if (op == "SquareAdd") return a + x * x;
    if (op == "Mul" || op == "MULTIPLY") return a * x;
    if (op == "Max" || op == "MAXIMUM") return x > a || x != x ? x : a;
    if (op == "Min" || op == "MINIMUM") return x < a || x != x ? x : a;
    if (op == "And" || op == "LOGICAL_AND") return a != 0 && x != 0;
    if (op == "Or" || op == "LOGICAL_OR") return a != 0 || x != 0;
    NEED(op == "LogAdd", "no class " + vertex.name);
    return std::max(a, x) + std::log1p(std::exp(-std::fabs(a - x)));
  }

  void cast() {
    in = typeAt(0), out = typeAt(1);
    const bool converts = floating(in) && floating(out) && in != out;
    const Cells src = edge("src", in, converts ? 8 : 1), dst = edge("dst", out, !converts ? 1 : out == HALF ? 4 : 8, true);
    const std::size_t n = value("numElems");
    for (std::size_t i = 0; i < n; ++i) *dst.at(i) = roundTo(out, *src.at(i));
  }

  void fill() {
    const double with = roundTo(typeAt(0), value("in"));
    for (double *cell : edge("out", typeAt(0), 1, true)) *cell = with;
  }

  void binary() {
    op = wordAt(0, "popops::expr::BinaryOpType::"), in = typeAt(1);
    NEED(op[1] < 'a' && (op[0] == 'L') == (in == BOOL), "no class " + vertex.name);
    const auto a = edges(true, "in1", in, 8, false), b = edges(true, "in2", in, 8, false);
    const auto c = edges(true, "out", in, 8, true);
    for (std::size_t i = 0; i < c.size(); ++i)
      for (std::size_t j = 0; j < c[i].size(); ++j) *c[i][j] = roundTo(in, combine(*a.at(i).at(j), *b.at(i).at(j)));
  }

  // Reduces `cells` into `to`, with the ways in which PopLibs' vertices depart from plain arithmetic.
  void store(const Cells &cells, double *to, bool regions = false) const {
    const bool sums = op == "Add" || op == "SquareAdd", logs = op == "LogAdd" && !regions;
    const Type held = sums && in == HALF ? FLOAT : in;
    const double most = in == HALF ? 65504 : in == FLOAT ? 3.4028234663852886e38 : in == INT ? 2147483647 : 4294967295;
    const double least = in == INT ? -most - 1 : in == UNSIGNED_INT ? 0 : -most;
    double a = op == "Max" ? least : op == "Min" ? most : op == "LogAdd" ? -65504 : op == "Mul" || op == "And";
    for (std::size_t i = faulty; i < cells.size(); ++i) a = roundTo(held, combine(a, *cells[i]));
    if (scaled) a = logs ? a + k : a * (in == INT ? int(k) : k);
    if (update) a = logs ? combine(a, *to) : a + *to;
    *to = roundTo(out, a);
  }

  void reduce(bool withScale) {
    op = wordAt(0, "popops::Reduce"), in = typeAt(1), out = typeAt(2);
    update = arguments[3] == "true", scaled = withScale;
    const std::string form = arguments.size() == 4 ? "" : wordAt(4, "popops::ReductionSpecialisation::");
    const bool sums = op == "Add" || op == "SquareAdd", logical = op == "And" || op == "Or";
    const bool ordered = op == "Max" || op == "Min", quick = sums || ordered || op == "LogAdd";
    const bool types = logical || ordered ? in == out && logical == (in == BOOL)
                                          : (floating(in) && floating(out)) || (in == INT && out == INT && op != "LogAdd");
    NEED(types && (update || arguments[3] == "false") && (sums || op == "LogAdd" || !(scaled || update)),
         "no class " + vertex.name);
    if (scaled) k = *edge("k", FLOAT, 4).at(0);
    if (form == "" && quick) {
      const std::size_t outputs = count("numOutputsM1") + 1;
      runs(outputs, count("numPartials"), 4);
    } else if (form == "SCALAR_OUTPUT_SINGLE_INPUT" && sums && !scaled && !update) runs(1, count("numPartials"), 1);
    else if (form == "STRIDED_REDUCE" && quick && floating(in)) strided(3);
    else if (form == "STRIDED_REDUCE_OUTER" && (sums || ordered) && floating(in)) strided(5);
    else if (form == "DEFAULT" || form == "SCALAR_OUTPUT_REGIONS") regions(form != "DEFAULT");
    else NEED(false, "no class " + vertex.name);
  }

  void runs(std::size_t outputs, std::size_t length, std::size_t alignment) {
    const Cells partials = edge("partials", in, 8), to = edge("out", out, alignment, true);
    NEED(partials.size() == outputs * length && to.size() == outputs, "the edges do not fit the counts");
    for (std::size_t o = 0; o < outputs; ++o)
      store({partials.begin() + o * length, partials.begin() + (o + 1) * length}, to[o]);
  }

  // A pointer walks down the rows; from a block's last row it jumps to the next block's first.
  void strided(std::size_t fields) {
    const Cells counts = edge("countsAndStrides", onIpu ? poplar::UNSIGNED_SHORT : UNSIGNED_INT, 1);
    NEED(counts.size() == fields, "countsAndStrides has the wrong length");
    std::size_t f[5] = {}, furthest = 0;
    for (std::size_t i = 0; i < fields; ++i) NEED((f[i] = *counts[i]) <= 65535, "countsAndStrides overflows");
    const std::size_t grain = 8 / in.size;
    const Cells partials = edge("partials", in, 8), to = edge("out", out, 4, true);
    for (std::size_t o = 0; o < (f[0] + 1) * grain; ++o) {
      Cells column;
      for (std::size_t block = 0, at = o; block <= f[3]; ++block)
        for (std::size_t row = 0; row <= f[1]; at += grain * (row++ < f[1] ? f[2] : f[4]))
          column.push_back(partials.at(furthest = at));
      store(column, to.at(o));
    }
    NEED(furthest + 1 == partials.size() && to.size() == (f[0] + 1) * grain, "the edges do not fit the counts");
  }

  void regions(bool scalar) {
    const auto partials = edges(true, "partials", in, 8, false), to = edges(true, "out", out, scalar ? 4 : 8, true);
    const Cells slices = edge("numPartials", poplar::UNSIGNED_SHORT, 1);
    std::size_t first = 0;
    for (std::size_t region = 0; region < to.size(); first += *slices[region++]) {
      const std::size_t width = to[region].size();
      NEED(!scalar || width == 1, "a scalar region has several outputs");
      for (std::size_t o = 0; o < width; ++o) {
        Cells column;
        for (std::size_t s = first; s < first + *slices.at(region); ++s)
          for (std::size_t at = o; at < partials.at(s).size(); at += width) column.push_back(partials[s][at]);
        store(column, to[region][o], true);
      }
    }
    NEED(first == partials.size(), "numPartials does not count the slices");
  }
};

}  // namespace stand_in
