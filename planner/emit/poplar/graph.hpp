// ---- Building the graph from a plan's tables. This part is the same in every emitted file. ----
#ifndef TILEREDUCE_GRAPH_1
#define TILEREDUCE_GRAPH_1

#include <poplar/Graph.hpp>
#include <poputil/VertexTemplates.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace tilereduce {

using poplar::Tensor;
using poplar::program::Sequence;
using Row = std::vector<std::int64_t>;

// Runs of rows. A run is its length n, its first row and, if n > 1, what each further row adds.
struct Table {
  std::size_t width;
  const std::int64_t *data;
  std::size_t size;

  std::vector<Row> rows() const {
    std::vector<Row> all;
    for (const std::int64_t *run = data; run != data + size; run += 1 + width * (*run > 1 ? 2 : 1)) {
      all.emplace_back(run + 1, run + 1 + width);
      for (std::int64_t i = 1; i < *run; ++i) {
        all.push_back(Row(all.back()));
        for (std::size_t c = 0; c < width; ++c) all.back()[c] += run[1 + width + c];
      }
    }
    std::sort(all.begin(), all.end());
    return all;
  }
};

enum class Form { Strided, Continuous, Single, Regions, Cast, Fill, Binary };

// Vertices of one class on the same buffers. `value` is the scale, or what a fill writes.
struct Batch {
  Form form;
  std::string vertex;
  int src, other, dst;
  bool scaled;
  double value;
  Table table;
};

// An exchange if it has transfers, else a compute set.
struct Step {
  Table transfers;
  std::vector<Batch> batches;
};

struct Buffer {
  std::string name;
  poplar::Type type;
};

struct Plan {
  unsigned chips, tilesPerChip;
  std::vector<std::size_t> shape, outShape;
  poplar::Type outType;
  bool update;
  std::vector<Buffer> buffers;  // the first is the input
  Table sizes, input, output;
  std::vector<Step> steps;
};

// The input. `padded` is set by createInput only: each tile's part, with the padding that the plan reads.
struct Input {
  Input(const Tensor &tensor) : tensor(tensor) {}
  Tensor tensor;
  std::map<std::int64_t, Tensor> padded;
};

// Elements `begin` and on of the flattened result, as they lie on one tile.
struct Piece {
  unsigned tile;
  std::size_t begin;
  Tensor tensor;
};

// `tensor` is a view of one copy of each element; `pieces` has every copy.
struct Result {
  Tensor tensor;
  std::vector<Piece> pieces;
};

class Builder {
 public:
  Builder(poplar::Graph &graph, const Plan &plan) : graph(graph), plan(plan) {
    const poplar::Target &target = graph.getTarget();
    require(target.getNumIPUs() >= plan.chips && target.getTilesPerIPU() >= plan.tilesPerChip,
            "the plan needs " + std::to_string(plan.chips) + " IPU(s) of " +
                std::to_string(plan.tilesPerChip) + " tiles");
    for (const Row &r : plan.sizes.rows()) sizes[{r[0], r[1]}] = r[2];
  }

  Input createInput() {
    std::vector<Piece> pieces;
    for (const Row &r : plan.input.rows())
      pieces.push_back({onDevice(r[0]), std::size_t(r[2]), slice(0, r[0], r[1], r[3])});
    Input input(joined(pieces, plan.buffers[0].type, plan.shape));
    for (const auto &each : variables) input.padded.emplace(each.first.second, each.second);
    return input;
  }

  // The copies of `old` go to `before`, and the steps to `prog`.
  Result add(const Input &input, const Tensor *old, Sequence &before, Sequence &prog) {
    requireLike("the input", input.tensor, plan.buffers[0].type, plan.shape);
    if (plan.update) requireLike("the old result", *old, plan.outType, plan.outShape);
    useInput(input);
    if (plan.update) {
      std::vector<Tensor> from, to;
      for (const Piece &piece : outputPieces()) {
        from.push_back(old->flatten().slice(piece.begin, piece.begin + piece.tensor.numElements()));
        to.push_back(piece.tensor);
      }
      startLives(before);
      if (!to.empty()) before.add(poplar::program::Copy(poplar::concat(from), poplar::concat(to)));
    }
    for (const Step &step : plan.steps) {
      const Sequence work = step.transfers.size ? exchange(step) : compute(step);
      startLives(prog);
      prog.add(work);
    }
    const std::vector<Piece> pieces = outputPieces();
    return {joined(pieces, plan.outType, plan.outShape), pieces};
  }

 private:
  using Place = std::pair<std::int64_t, std::int64_t>;  // buffer, tile
  poplar::Graph &graph;
  const Plan &plan;
  std::map<Place, std::size_t> sizes;
  std::map<Place, Tensor> variables;
  std::map<std::int64_t, std::vector<Tensor>> fresh;  // variables that no program has used yet, by buffer

  static void require(bool holds, const std::string &message) {
    if (!holds) throw std::invalid_argument("tilereduce: " + message);
  }

  static void requireLike(const std::string &what, const Tensor &tensor, const poplar::Type &type,
                          const std::vector<std::size_t> &shape) {
    require(tensor.elementType() == type && tensor.shape() == shape,
            what + " has another type or shape than the plan's");
  }

  unsigned onDevice(std::int64_t tile) const {
    return tile / plan.tilesPerChip * graph.getTarget().getTilesPerIPU() + tile % plan.tilesPerChip;
  }

  Tensor variable(std::int64_t buffer, std::int64_t tile, std::size_t size) {
    const Tensor made = graph.addVariable(plan.buffers[buffer].type, {size}, plan.buffers[buffer].name);
    graph.setTileMapping(made, onDevice(tile));
    fresh[buffer].push_back(made);
    return made;
  }

  Tensor slice(std::int64_t buffer, std::int64_t tile, std::size_t at, std::size_t count) {
    const Place place(buffer, tile);
    if (!variables.count(place)) variables.emplace(place, variable(buffer, tile, sizes.at(place)));
    return variables.at(place).slice(at, at + count);
  }

  template <typename T>
  Tensor constant(const poplar::Type &type, const std::vector<T> &values, std::int64_t tile) {
    const Tensor made = graph.addConstant(type, {values.size()}, values.data());
    graph.setTileMapping(made, onDevice(tile));
    return made;
  }

  // Buffers are written in parts, so Poplar would take them to be live from the start of the program.
  void startLives(Sequence &prog) {
    for (const auto &each : fresh) prog.add(poplar::program::WriteUndef(poplar::concat(each.second)));
    fresh.clear();
  }

  // A view with this shape of the first piece that has each element.
  Tensor joined(std::vector<Piece> pieces, const poplar::Type &type, const std::vector<std::size_t> &shape) {
    if (pieces.empty()) return graph.addVariable(type, shape, "empty");
    std::stable_sort(pieces.begin(), pieces.end(),
                     [](const Piece &a, const Piece &b) { return a.begin < b.begin; });
    std::vector<Tensor> parts;
    std::size_t done = 0;
    for (const Piece &piece : pieces) {
      const std::size_t size = piece.tensor.numElements();
      if (piece.begin + size > done) parts.push_back(piece.tensor.slice(done - piece.begin, size));
      done = std::max(done, piece.begin + size);
    }
    return poplar::concat(parts).reshape(shape);
  }

  void useInput(const Input &input) {
    for (const auto &each : input.padded) variables.emplace(Place(0, each.first), each.second);
    if (!input.padded.empty()) return;
    const Tensor flat = input.tensor.flatten();
    std::map<std::int64_t, std::vector<Tensor>> parts;
    for (const Row &r : plan.input.rows()) parts[r[0]].push_back(flat.slice(r[2], r[2] + r[3]));
    for (const auto &each : parts) {
      Tensor held = poplar::concat(each.second);
      const std::size_t padding = sizes.at({0, each.first}) - held.numElements();
      if (padding) held = poplar::concat(held, variable(0, each.first, padding));
      variables.emplace(Place(0, each.first), held);
    }
  }

  std::vector<Piece> outputPieces() {
    std::vector<Piece> pieces;
    for (const Row &r : plan.output.rows())
      pieces.push_back({onDevice(r[0]), std::size_t(r[3]), slice(r[1], r[0], r[2], r[4])});
    return pieces;
  }

  // One Copy for each type, so that the step can stay one exchange.
  Sequence exchange(const Step &step) {
    const std::vector<Row> rows = step.transfers.rows();
    Sequence copies;
    for (const poplar::Type &type : {poplar::HALF, poplar::FLOAT, poplar::INT, poplar::UNSIGNED_INT, poplar::BOOL}) {
      std::vector<Tensor> from, to;
      for (const Row &r : rows) {
        if (plan.buffers[r[4]].type != type) continue;
        from.push_back(slice(r[4], r[0], r[1], r[6]));
        to.push_back(slice(r[5], r[2], r[3], r[6]));
      }
      if (!to.empty()) copies.add(poplar::program::Copy(poplar::concat(from), poplar::concat(to)));
    }
    return copies;
  }

  Sequence compute(const Step &step) {
    const poplar::ComputeSet set = graph.addComputeSet("tilereduce");
    for (const Batch &batch : step.batches) {
      const std::vector<Row> rows = batch.table.rows();
      for (std::size_t next = 0; next < rows.size();) {
        const std::int64_t tile = rows[next][0];
        const poplar::VertexRef v = graph.addVertex(set, batch.vertex);
        graph.setTileMapping(v, onDevice(tile));
        if (batch.scaled) graph.connect(v["k"], constant<float>(poplar::FLOAT, {float(batch.value)}, tile));
        if (batch.form == Form::Regions) next = connectRegions(v, batch, rows, next);
        else connect(v, batch, rows[next++]);
      }
    }
    Sequence work;
    work.add(poplar::program::Execute(set));
    return work;
  }

  // The row is: tile, dst at, dst count; then, but for a fill, src at, src count and the vertex's fields.
  void connect(const poplar::VertexRef &v, const Batch &batch, const Row &r) {
    const poplar::Type type = plan.buffers[batch.dst].type;
    const Tensor out = slice(batch.dst, r[0], r[1], r[2]);
    if (batch.form == Form::Fill || batch.form == Form::Binary || batch.form == Form::Cast) {
      // These run as one hardware loop over vectors, and popops keeps them within its count.
      const std::size_t lanes = batch.form == Form::Cast || type == poplar::HALF ? 4 : 2;
      const bool floating = type == poplar::HALF || type == poplar::FLOAT;
      require(!floating || out.numElements() <= graph.getTarget().getRptCountMax() * lanes,
              batch.vertex + " has more elements than the device's hardware loop counts");
    }
    if (batch.form == Form::Fill) {
      graph.connect(v["out"], out);
      if (type == poplar::INT) graph.setInitialValue(v["in"], int(batch.value));
      else if (type == poplar::UNSIGNED_INT) graph.setInitialValue(v["in"], unsigned(batch.value));
      else if (type == poplar::BOOL) graph.setInitialValue(v["in"], batch.value != 0);
      else graph.setInitialValue(v["in"], float(batch.value));
      return;
    }
    const Tensor in = slice(batch.src, r[0], r[3], r[4]);
    if (batch.form == Form::Binary) {
      graph.connect(v["in1"], std::vector<Tensor>{in});
      graph.connect(v["in2"], std::vector<Tensor>{slice(batch.other, r[0], r[5], r[4])});
      graph.connect(v["out"], std::vector<Tensor>{out});
      return;
    }
    graph.connect(v[batch.form == Form::Cast ? "src" : "partials"], in);
    graph.connect(v[batch.form == Form::Cast ? "dst" : "out"], out);
    if (batch.form == Form::Strided) {
      const bool narrow = graph.getTarget().getTargetType() == poplar::TargetType::IPU;
      graph.connect(v["countsAndStrides"],
                    narrow ? constant<unsigned short>(poplar::UNSIGNED_SHORT, {r.begin() + 5, r.end()}, r[0])
                           : constant<unsigned>(poplar::UNSIGNED_INT, {r.begin() + 5, r.end()}, r[0]));
      return;
    }
    graph.setInitialValue(v[batch.form == Form::Cast ? "numElems" : "numPartials"], unsigned(r[5]));
    if (batch.form == Form::Continuous) graph.setInitialValue(v["numOutputsM1"], unsigned(r[6]));
  }

  // A row for each slice: tile, vertex, slice, dst, dst at, dst count, src, src at, src count, region.
  // Returns the first row of the next vertex.
  std::size_t connectRegions(const poplar::VertexRef &v, const Batch &batch, const std::vector<Row> &rows,
                             std::size_t first) {
    std::vector<Tensor> out, partials;
    std::vector<unsigned short> slices;
    const std::int64_t tile = rows[first][0];
    std::size_t next = first;
    for (; next < rows.size() && rows[next][0] == tile && rows[next][1] == rows[first][1]; ++next) {
      const Row &r = rows[next];
      if (next == first || r[9] != rows[next - 1][9]) {
        out.push_back(slice(r[3], tile, r[4], r[5]));
        slices.push_back(0);
      }
      partials.push_back(slice(r[6], tile, r[7], r[8]));
      ++slices.back();
    }
    require(partials.size() <= graph.getMaxFieldDim(batch.vertex, "partials", 0),
            batch.vertex + " has more slices than its list of partials holds");
    graph.connect(v["out"], out);
    graph.connect(v["partials"], partials);
    graph.connect(v["numPartials"], constant(poplar::UNSIGNED_SHORT, slices, tile));
    return next;
  }
};

}  // namespace tilereduce
#endif
