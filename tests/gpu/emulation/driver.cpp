// A stand-in for libcuda, with the calls that tercet makes. `TERCET_EMULATED_DEVICE` names the device's program,
// and `TERCET_EMULATED_ARCHITECTURE` what it passes for.
//
// A stream's work waits until that stream is synchronized, so work on the wrong one comes too late.
#include <elf.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "protocol.h"

namespace {

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_CONTEXT = 201,
    INVALID_IMAGE = 200,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
    CAPTURE_UNSUPPORTED = 900,
};

// A small device, so that small arrays get the largest tiles, several windows, and several tasks for a block.
constexpr unsigned MULTIPROCESSORS = 1, MAX_BLOCKS = 3;
constexpr size_t MEMORY = 64 << 20;
constexpr int RELEASE_THRESHOLD = 4;

/// A copy reads the host's memory only when its turn comes, as one from pinned memory does.
struct Upload {
    size_t offset, bytes;
    const void* source;
};

struct Stream {
    std::string queued;
    std::vector<Upload> uploads;
    std::vector<std::pair<void (*)(void*), void*>> host_functions;
    bool is_captured;
};

/// What the compiled kernel says of itself.
struct Function {
    uint64_t number, argument_size;
    unsigned max_threads;
};

std::mutex lock;
int device = -1;
uint64_t release_threshold;
std::map<void*, Stream> streams;
thread_local int contexts;

template <class Body> Status in_context(Body body) {
    const std::lock_guard guard(lock);
    return contexts > 0 ? body() : INVALID_CONTEXT;
}

Status queue(void* stream, Request request, const void* data = nullptr) {
    return in_context([&] {
        streams[stream].queued.append(reinterpret_cast<const char*>(&request), sizeof request);
        if (data) streams[stream].queued.append(static_cast<const char*>(data), request.bytes);
        return SUCCESS;
    });
}

bool ask(Request request, const char* text, void* answer, size_t answer_size) {
    return send_all(device, &request, sizeof request) && send_all(device, text, text ? request.bytes : 0) &&
           receive_all(device, answer, answer_size);
}

/// Reads a kernel's launch bound from its attributes in the cubin, or gives 0 if it isn't there.
unsigned launch_bound(const char* cubin, const std::string& symbol) {
    constexpr int SIZED = 4, MAX_THREADS = 5;
    const auto* header = reinterpret_cast<const Elf64_Ehdr*>(cubin);
    const auto* sections = reinterpret_cast<const Elf64_Shdr*>(cubin + header->e_shoff);
    for (const auto* section = sections; section < sections + header->e_shnum; section++) {
        if (cubin + sections[header->e_shstrndx].sh_offset + section->sh_name != ".nv.info." + symbol) continue;
        for (const char *at = cubin + section->sh_offset, *end = at + section->sh_size; at < end;) {
            if (at[1] == MAX_THREADS) return *reinterpret_cast<const unsigned*>(at + 4);
            at += 4 + (at[0] == SIZED ? *reinterpret_cast<const uint16_t*>(at + 2) : 0);
        }
    }
    return 0;
}

}  // namespace

extern "C" {

Status cuInit(unsigned) {
    const std::lock_guard guard(lock);
    char* arguments[] = {std::getenv("TERCET_EMULATED_DEVICE"), nullptr};
    int ends[2];
    if (device >= 0) return SUCCESS;
    if (!arguments[0] || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return NO_DEVICE;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], 0);
    if (posix_spawn(nullptr, arguments[0], &actions, nullptr, arguments, environ) != 0) return NO_DEVICE;
    close(ends[1]);
    device = ends[0];
    return SUCCESS;
}

Status cuGetErrorString(Status status, const char** text) {
    *text = status == LAUNCH_FAILED ? "the emulated device stopped; see its report" : "refused by the emulation";
    return SUCCESS;
}

/// NVRTC 13 asks for the driver's cache of kernels.
Status cuGetExportTable(const void**, const void*) { return NOT_FOUND; }

Status cuDriverGetVersion(int* version) { return *version = 13000, SUCCESS; }
Status cuDeviceGetCount(int* count) { return *count = 1, SUCCESS; }
Status cuDeviceGet(int* found, int ordinal) { return *found = ordinal, SUCCESS; }
Status cuDeviceGetName(char* name, int len, int) { return std::snprintf(name, len, "Emulated GPU"), SUCCESS; }
Status cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = MEMORY, SUCCESS; }
Status cuDevicePrimaryCtxRetain(void** context, int) { return *context = &device, SUCCESS; }
Status cuCtxPushCurrent_v2(void* context) { return context == &device ? (contexts++, SUCCESS) : INVALID_CONTEXT; }
Status cuCtxPopCurrent_v2(void**) { return contexts > 0 ? (contexts--, SUCCESS) : INVALID_CONTEXT; }

Status cuDeviceGetMemPool(void** pool, int) { return *pool = &release_threshold, SUCCESS; }

Status cuMemPoolGetAttribute(const uint64_t* pool, int attribute, uint64_t* value) {
    return attribute == RELEASE_THRESHOLD ? (*value = *pool, SUCCESS) : INVALID_VALUE;
}

Status cuMemPoolSetAttribute(uint64_t* pool, int attribute, const uint64_t* value) {
    return attribute == RELEASE_THRESHOLD ? (*pool = *value, SUCCESS) : INVALID_VALUE;
}

Status cuDeviceGetAttribute(int* value, int attribute, int) {
    const int architecture = std::atoi(std::getenv("TERCET_EMULATED_ARCHITECTURE"));
    const std::map<int, int> known = {{5, MAX_BLOCKS}, {16, MULTIPROCESSORS}, {75, architecture / 10}, {76, architecture % 10}};
    return known.contains(attribute) ? (*value = known.at(attribute), SUCCESS) : INVALID_VALUE;
}

Status cuModuleLoadData(std::string** module, const char* cubin) {
    return in_context([&] {
        if (std::memcmp(cubin, ELFMAG, SELFMAG) != 0) return INVALID_IMAGE;
        const auto* header = reinterpret_cast<const Elf64_Ehdr*>(cubin);
        *module = new std::string(cubin, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
        return SUCCESS;
    });
}

Status cuModuleGetFunction(Function** function, const std::string* module, const char* symbol) {
    return in_context([&] {
        uint64_t answer[2];
        if (!ask({Verb::FIND, 0, std::strlen(symbol)}, symbol, answer, sizeof answer)) return LAUNCH_FAILED;
        *function = new Function{answer[0], answer[1], launch_bound(module->data(), symbol)};
        if (answer[1] == 0) std::fprintf(stderr, "emulation: kernels.txt lacks %s\n", symbol);
        return answer[1] > 0 && (*function)->max_threads > 0 ? SUCCESS : NOT_FOUND;
    });
}

Status cuLaunchKernel(const Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                      unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments, void**) {
    const bool is_plain = grid_y * grid_z * block_y * block_z == 1 && shared_bytes == 0 && threads % 32 == 0;
    const bool fits = blocks > 0 && blocks <= MAX_BLOCKS && threads > 0 && threads <= function->max_threads;
    if (!is_plain || !fits) return INVALID_VALUE;
    return queue(stream, {Verb::LAUNCH, function->number, function->argument_size, blocks, threads}, arguments[0]);
}

Status cuMemAllocAsync(uint64_t* address, size_t bytes, void*) {
    return in_context([&] {
        if (bytes == 0 || bytes > MEMORY) return bytes ? OUT_OF_MEMORY : INVALID_VALUE;
        return ask({Verb::ALLOCATE, 0, bytes}, nullptr, address, sizeof *address) ? SUCCESS : LAUNCH_FAILED;
    });
}

Status cuMemFreeAsync(uint64_t address, void* stream) {
    int is_captured = 0;
    in_context([&] { return is_captured = streams[stream].is_captured, SUCCESS; });
    return is_captured ? SUCCESS : queue(stream, {Verb::FREE, address, 0});
}

Status cuMemsetD8Async(uint64_t address, unsigned char value, size_t bytes, void* stream) {
    return queue(stream, {Verb::FILL, address, bytes, value});
}

Status cuMemcpyHtoDAsync_v2(uint64_t address, const void* data, size_t bytes, void* stream) {
    return in_context([&] {
        const Request request{Verb::WRITE, address, bytes};
        auto& [queued, uploads, _, is_captured] = streams[stream];
        queued.append(reinterpret_cast<const char*>(&request), sizeof request);
        uploads.push_back({queued.size(), bytes, data});
        queued.append(bytes, 0);
        return SUCCESS;
    });
}

Status cuLaunchHostFunc(void* stream, void (*function)(void*), void* argument) {
    return in_context([&] { return streams[stream].host_functions.emplace_back(function, argument), SUCCESS; });
}

Status cuMemcpyDtoHAsync_v2(void* data, uint64_t address, size_t bytes, void* stream) {
    return in_context([&] {
        if (streams[stream].is_captured) return CAPTURE_UNSUPPORTED;
        auto [work, uploads, host_functions, _] = std::exchange(streams[stream], {});
        for (const auto& upload : uploads) std::memcpy(work.data() + upload.offset, upload.source, upload.bytes);
        for (const auto& [function, argument] : host_functions) function(argument);
        char last;
        const bool is_alive = send_all(device, work.data(), work.size()) &&
                              ask({Verb::READ, address, bytes}, nullptr, data, bytes) && receive_all(device, &last, 1);
        return is_alive ? SUCCESS : LAUNCH_FAILED;
    });
}

Status cuStreamSynchronize(void* stream) { return cuMemcpyDtoHAsync_v2(nullptr, 0, 0, stream); }

Status cuStreamIsCapturing(void* stream, int* status) {
    return in_context([&] { return *status = streams[stream].is_captured, SUCCESS; });
}

// The rest aren't the driver's.

/// A copy that is done with `data` when it returns.
Status emulatedStore(uint64_t address, const void* data, size_t bytes, void* stream) {
    return queue(stream, {Verb::WRITE, address, bytes}, data);
}

/// Until the capture ends, the stream refuses to wait.
Status emulatedBeginCapture(void* stream) {
    const Status status = cuStreamSynchronize(stream);
    return status ? status : in_context([&] { return streams[stream].is_captured = true, SUCCESS; });
}

/// Moves the stream's work into a graph. Memory that it frees stays the graph's.
Status emulatedEndCapture(void* stream, std::string** graph) {
    return in_context([&] { return *graph = new std::string(std::exchange(streams[stream], {}).queued), SUCCESS; });
}

Status emulatedLaunch(const std::string* graph, void* stream) {
    return in_context([&] { return streams[stream].queued += *graph, SUCCESS; });
}
}
