// A stand-in for the few Poplar calls that emitted programs make, for tests only. It is not Poplar.
// The tests give it each name under which the real headers are included.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace stand_in {
struct Variable;
struct GraphState;
struct Span {
  std::shared_ptr<Variable> variable;
  std::size_t begin, size;
};
extern bool haveIpu;         // whether DeviceManager finds a device
extern bool busy;            // whether no device can be attached
extern unsigned mostChips;   // of one device
extern bool faulty;          // whether each output of a reduce vertex loses an input
extern unsigned repeatLimit; // what getRptCountMax gives
extern unsigned listLimit;   // what getMaxFieldDim gives
// Edges that Poplar would have to copy: those on another tile or in several pieces, and misaligned ones.
extern unsigned scattered, misaligned;
extern std::vector<std::string> classesRun;
}  // namespace stand_in

namespace poplar {

struct Type {
  const char *name;
  std::size_t size;
  std::string toString() const { return name; }
  bool operator==(const Type &other) const;
  bool operator!=(const Type &other) const { return !(*this == other); }
};
extern const Type HALF, FLOAT, INT, UNSIGNED_INT, UNSIGNED_SHORT, BOOL;

enum class TargetType { IPU, IPU_MODEL };
enum class SyncType { INTERNAL, EXTERNAL };

struct Target {
  TargetType type;
  unsigned ipus, tiles;
  TargetType getTargetType() const { return type; }
  unsigned getNumIPUs() const { return ipus; }
  unsigned getTilesPerIPU() const { return tiles; }
  unsigned getNumTiles() const { return ipus * tiles; }
  unsigned getRptCountMax() const { return stand_in::repeatLimit; }
  std::size_t getTypeSize(const Type &of) const { return of == HALF && type != TargetType::IPU ? 4 : of.size; }
};

struct Device {
  Target target;
  Device(const Target &target) : target(target) {}
  Device(Device &&) = default;  // as in Poplar, it cannot be copied
  const Target &getTarget() const { return target; }
  bool attach() const { return !stand_in::busy; }
};

struct DeviceManager {
  static DeviceManager createDeviceManager() { return {}; }
  std::vector<Device> getDevices(TargetType type, unsigned ipus) const;
};

struct IPUModel {
  unsigned numIPUs = 1, tilesPerIPU = 4;
  Device createDevice() const { return Target{TargetType::IPU_MODEL, numIPUs, tilesPerIPU}; }
};

struct Interval {
  std::size_t lo, hi;
  std::size_t begin() const { return lo; }
  std::size_t end() const { return hi; }
};

struct Tensor {
  Type type;
  std::vector<std::size_t> dims;
  std::vector<stand_in::Span> spans;
  Type elementType() const { return type; }
  std::vector<std::size_t> shape() const { return dims; }
  std::size_t numElements() const;
  Tensor flatten() const { return reshape({numElements()}); }
  Tensor reshape(const std::vector<std::size_t> &shape) const;
  Tensor slice(std::size_t begin, std::size_t end) const;
};
Tensor concat(const std::vector<Tensor> &parts);
Tensor concat(const Tensor &first, const Tensor &second);

struct ComputeSet {
  std::size_t index;
};
struct FieldRef {
  std::size_t vertex;
  std::string name;
};
struct VertexRef {
  std::size_t index;
  FieldRef operator[](const std::string &name) const { return {index, name}; }
};

namespace program {
struct Action {
  enum { Copy, Execute, WriteUndef, Clock } what;
  Tensor from, to;
  std::size_t set;
};
struct Program {
  std::vector<Action> actions;
};
struct Sequence : Program {
  void add(const Program &more);
};
struct Copy : Program {
  Copy(const Tensor &from, const Tensor &to);
};
struct Execute : Program {
  explicit Execute(ComputeSet set);
};
struct WriteUndef : Program {
  explicit WriteUndef(const Tensor &tensor);
};
}  // namespace program

class Graph {
 public:
  explicit Graph(const Target &target);
  const Target &getTarget() const { return target; }
  Tensor addVariable(const Type &type, const std::vector<std::size_t> &shape, const std::string &name = "");
  template <typename T>
  Tensor addConstant(const Type &type, const std::vector<std::size_t> &shape, const T *values) {
    return constant(type, shape, sizeof(T), std::vector<double>(values, values + shape.at(0)));
  }
  void setTileMapping(const Tensor &tensor, unsigned tile);
  void setTileMapping(const VertexRef &vertex, unsigned tile);
  std::vector<std::vector<Interval>> getTileMapping(const Tensor &tensor) const;
  std::vector<std::vector<Interval>> getSortedContiguousRegions(const Tensor &tensor,
                                                                const std::vector<Interval> &regions) const;
  ComputeSet addComputeSet(const std::string &name = "");
  VertexRef addVertex(ComputeSet set, const std::string &className);
  void connect(const FieldRef &field, const Tensor &tensor);
  void connect(const FieldRef &field, const std::vector<Tensor> &tensors);
  void setInitialValue(const FieldRef &field, double value);
  std::size_t getMaxFieldDim(const std::string &, const std::string &, unsigned) const { return stand_in::listLimit; }
  void createHostWrite(const std::string &name, const Tensor &tensor);
  void createHostRead(const std::string &name, const Tensor &tensor);
  std::shared_ptr<stand_in::GraphState> state;

 private:
  Target target;
  Tensor constant(const Type &type, const std::vector<std::size_t> &shape, std::size_t size,
                  const std::vector<double> &values);
};

class Engine {
 public:
  Engine(const Graph &graph, const program::Program &prog);
  void load(const Device &) { loaded = true; }
  void run(unsigned index);
  void writeTensor(const std::string &name, const void *begin, const void *end);
  void readTensor(const std::string &name, void *begin, void *end);

 private:
  const Graph &graph;
  program::Program prog;
  bool loaded = false;
};

// The count is 2^32 plus the copies and compute sets in `prog`.
Tensor cycleCount(Graph &graph, program::Sequence &prog, unsigned tile, SyncType sync);
void copyFloatToDeviceHalf(const Target &target, const float *from, void *to, std::size_t count);
void copyDeviceHalfToFloat(const Target &target, const void *from, float *to, std::size_t count);

}  // namespace poplar

namespace popops {
void addCodelets(poplar::Graph &graph);
}

namespace poputil {
struct Argument {
  std::string text;
  Argument(const char *text);
  Argument(const poplar::Type &type);
  Argument(bool truth);
};
std::string className(const char *name, std::initializer_list<Argument> arguments);
template <typename... Arguments>
std::string templateVertex(const char *name, Arguments... arguments) {
  return className(name, {arguments...});
}
}  // namespace poputil
