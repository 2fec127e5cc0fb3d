// CUB's algorithms as a shared library, which `algorithms/cub.rs` loads and times. Each returns CUDA's status.

#include <cstring>
#include <cub/cub.cuh>

namespace {

// The inputs and outputs of the latest `prepare`. They last until the next one.
struct {
    int len;
    unsigned *words, *out, *values, *sorted_values;
    float* floats;
    bool* flags;
    int* count;
    char* scratch;
    size_t scratch_bytes;
} data;

template <typename T>
void allocate(T*& array, size_t len, const T* values = nullptr) {
    cudaFree(array);
    cudaMalloc(&array, len * sizeof(T));
    if (values) cudaMemcpy(array, values, len * sizeof(T), cudaMemcpyHostToDevice);
}

// With no scratch, CUB only says how much it needs.
cudaError_t call(const char* name, void* scratch, size_t& bytes) {
    auto is = [=](const char* wanted) { return strcmp(name, wanted) == 0; };
    float* sums = reinterpret_cast<float*>(data.out);
    if (is("sum")) return cub::DeviceReduce::Sum(scratch, bytes, data.floats, sums, data.len);
    if (is("scan")) return cub::DeviceScan::InclusiveSum(scratch, bytes, data.words, data.out, data.len);
    if (is("scan of floats")) return cub::DeviceScan::InclusiveSum(scratch, bytes, data.floats, sums, data.len);
    if (is("select"))
        return cub::DeviceSelect::Flagged(scratch, bytes, data.words, data.flags, data.out, data.count, data.len);
    if (is("sort of u32 pairs"))
        return cub::DeviceRadixSort::SortPairs(scratch, bytes, data.words, data.out, data.values, data.sorted_values,
                                               data.len);
    return cudaErrorInvalidValue;
}

}  // namespace

extern "C" int prepare(const unsigned* words, const float* floats, const bool* flags, int len) {
    data.len = len;
    allocate(data.words, len, words);
    allocate(data.values, len, words);
    allocate(data.floats, len, floats);
    allocate(data.flags, len, flags);
    allocate(data.out, len);
    allocate(data.sorted_values, len);
    allocate(data.count, 1);
    // The sort needs the most.
    call("sort of u32 pairs", nullptr, data.scratch_bytes);
    data.scratch_bytes += 1 << 20;
    allocate(data.scratch, data.scratch_bytes);
    return cudaGetLastError();
}

extern "C" int enqueue(const char* name) { return call(name, data.scratch, data.scratch_bytes); }

extern "C" int finish() { return cudaDeviceSynchronize(); }

// Copies the first `len` words of the latest result to the host.
extern "C" int result(unsigned* words, int len) {
    return cudaMemcpy(words, data.out, len * sizeof(unsigned), cudaMemcpyDeviceToHost);
}
