//===- MpiCluster.cpp - Devices that are MPI ranks ------------------------===//

#include "Execution/Cluster.h"

#ifndef SERRATE_HAS_MPI

llvm::Expected<std::unique_ptr<serrate::Cluster>> serrate::createMpiCluster() {
  return makeError("this build of Serrate has no MPI; install Open MPI's "
                   "development files and build it again");
}

#else

#include "Runtime/Comm/MpiDatatype.h"
#include "serrate/Runtime/Mpi.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace serrate;

namespace {

/// MPI's default handler ends the job on an error, so calls go unchecked.
class MpiCluster final : public Cluster {
public:
  MpiCluster() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }
  ~MpiCluster() override { MPI_Finalize(); }

  bool isRoot() const override { return rank == root; }

  Expected<Contexts> createContexts(int64_t deviceCount,
                                    int64_t threadsPerDevice) override {
    if (deviceCount != size)
      return makeError("the program runs on {0} device{1}, but there {2}; "
                       "start it with 'mpirun -n {0}'",
                       deviceCount, deviceCount == 1 ? "" : "s",
                       size == 1 ? "is 1 MPI rank"
                                 : formatv("are {0} MPI ranks", size).str());
    SerrateContext *context = nullptr;
    if (serrate_create_mpi_context(MPI_COMM_WORLD, threadsPerDevice, &context))
      return makeError("cannot create a device of {0} threads",
                       threadsPerDevice);
    Contexts contexts;
    contexts.emplace_back(context);
    return contexts;
  }

  Error agree(Error own) override {
    int first = own ? rank : size;
    std::string message = toString(std::move(own));
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (first == size)
      return Error::success();
    // A file may be missing or damaged on one machine only.
    if (first != root)
      message = formatv("on rank {0}: {1}", first, message);
    int length = static_cast<int>(std::min<size_t>(message.size(), 1 << 20));
    MPI_Bcast(&length, 1, MPI_INT, first, MPI_COMM_WORLD);
    message.resize(length);
    MPI_Bcast(message.data(), length, MPI_CHAR, first, MPI_COMM_WORLD);
    return createStringError(message);
  }

  /// The root asks one rank at a time, so it holds no array that it has not
  /// found room for, and can stop asking.
  Error collect(ArrayRef<Array> own, Collector collector) override {
    const Array &array = own.front();
    size_t dims = array.getShape().size();
    std::vector<int64_t> shapes(isRoot() ? size * dims : 0);
    if (dims > 0)
      MPI_Gather(array.getShape().data(), static_cast<int>(dims), MPI_INT64_T,
                 shapes.data(), static_cast<int>(dims), MPI_INT64_T, root,
                 MPI_COMM_WORLD);
    if (!isRoot()) {
      int isWanted = 0;
      MPI_Recv(&isWanted, 1, MPI_INT, root, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
      if (isWanted != 0)
        MPI_Send(array.getData(), 1, describe(array).get(), root, 0,
                 MPI_COMM_WORLD);
      return Error::success();
    }

    Error error = collector(root, array);
    for (int peer = 1; peer < size; ++peer) {
      ArrayType type = array.getType();
      type.shape = ArrayRef(shapes).slice(peer * dims, dims);
      Array shard;
      if (!error)
        error = Array::allocate(type).moveInto(shard);
      int isWanted = error ? 0 : 1;
      MPI_Send(&isWanted, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
      if (error)
        continue;
      MPI_Recv(shard.getData(), 1, describe(shard).get(), peer, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      error = collector(peer, shard);
    }
    return error;
  }

private:
  static runtime::MpiDatatype describe(const Array &array) {
    layout::Box bytes{{0, array.getBytes()}};
    return runtime::MpiDatatype::describe(bytes, bytes, 1);
  }

  static constexpr int root = 0;
  int rank = 0;
  int size = 1;
};

} // namespace

Expected<std::unique_ptr<Cluster>> serrate::createMpiCluster() {
  return std::make_unique<MpiCluster>();
}

#endif
