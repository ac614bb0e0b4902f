# Runs the GPU tests on an emulated device, twice. The checkout's Makefile calls this one.
# The real NVRTC compiles every kernel: CUDA 13's for a new architecture, and CUDA 12.0's for the oldest.

ROOT := ../../..
OUT := $(abspath $(ROOT)/build/emulation)
SOURCES := $(ROOT)/crates/tercet/src
CXXFLAGS := -std=c++20 -g1

address_CHECKS := -fsanitize=address,undefined -fno-sanitize=null,pointer-overflow -fno-sanitize-recover=all
address_ARCHITECTURE := 90
thread_CHECKS := -fsanitize=thread
thread_ARCHITECTURE := 70
thread_NVRTC := $(firstword $(wildcard $(BIN)/../lib/*/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12))
thread_DEFINES := -DFINDS_RACES

PYTEST := $(BIN)/pytest --quiet -p no:cacheprovider
NVRTC := $(firstword $(wildcard $(BIN)/../lib/*/site-packages/nvidia/cu13/lib))

.PHONY: all address thread rust reports bring-up
all: rust reports

# $(2) is any other folder of libraries.
emulated = cd $(ROOT) && PYTHONPATH=$(CURDIR) LD_LIBRARY_PATH=$(OUT)$(addprefix :,$(2)) \
	TERCET_EMULATED_DEVICE=$(OUT)/$(1)/device TERCET_EMULATED_ARCHITECTURE=$($(1)_ARCHITECTURE) \
	$(addprefix TERCET_NVRTC=,$($(1)_NVRTC))

address thread: %: $(OUT)/libcuda.so.1 $(OUT)/%/device
	rm -rf $(OUT)/sm_$($*_ARCHITECTURE) && mkdir $(OUT)/sm_$($*_ARCHITECTURE)
	$(call emulated,$*) TERCET_CUDA_DUMP=$(OUT)/sm_$($*_ARCHITECTURE) $(PYTEST) $(or $(TESTS),tests/gpu)

rust: $(OUT)/libcuda.so.1 $(OUT)/address/device
	$(call emulated,address,$(NVRTC)) cargo test --locked --quiet --all-features --test suite -- --ignored gpu::

# Reads what the two runs compiled, and breaks the device on purpose.
reports: address thread
	$(call emulated,thread) $(PYTEST) tests/gpu/emulation

# Only the races and the description of the machine fail, for want of PyTorch's GPU.
bring-up: $(OUT)/libcuda.so.1 $(OUT)/address/device
	$(call emulated,address) $(BIN)/python tests/gpu/bring_up $(ARGUMENTS)

$(OUT)/libcuda.so.1: driver.cpp protocol.h
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -O1 -shared -fPIC $< -o $@

$(OUT)/kernels.cpp: kernels.txt
	mkdir -p $(@D)
	awk '!seen[$$1]++ && $$1 ~ /cu$$/ { print "#include \"" $$1 "\"" } { all = all "describe(" $$2 "), " } \
		END { print "const Kernel KERNELS[] = {" all "{}};" }' $< > $@

$(OUT)/%/threads.o: threads.cpp threads.h
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $($*_DEFINES) -O2 -fcf-protection=none -c $< -o $@

# As in NVRTC's options, no product is fused with a sum.
$(OUT)/%/device: $(OUT)/kernels.cpp $(OUT)/%/threads.o device.cpp $(wildcard *.h $(SOURCES)/*/cuda/*.cu*)
	$(CXX) $(CXXFLAGS) $($*_CHECKS) -O1 -ffp-contract=off -fno-strict-aliasing -I$(SOURCES) -include device.h \
		-c $< -o $@.o
	$(CXX) $(CXXFLAGS) $($*_CHECKS) -rdynamic device.cpp $@.o $(@D)/threads.o -o $@

.SECONDARY:
.DELETE_ON_ERROR:
