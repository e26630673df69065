// Types and PTX wrappers that every suite shares.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

__device__ __forceinline__ u64 cycles() {
  u64 now;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(now)::"memory");
  return now;
}

__device__ __forceinline__ u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

__device__ __forceinline__ u32 sm_id() {
  u32 id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__device__ __forceinline__ i64 grid_thread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ __forceinline__ i64 grid_threads() { return i64(gridDim.x) * blockDim.x; }

__device__ __forceinline__ u32 shared_address(const void* pointer) {
  return u32(__cvta_generic_to_shared(pointer));
}

// True in one lane of the warp, always the same; from sm_90. The verifier of the tcgen05 kernels
// takes a name for a register only if it starts with %.
__device__ __forceinline__ bool elected() {
  u32 chosen;
  asm volatile("{ .reg .pred %%won; elect.sync _|%%won, 0xffffffff; selp.u32 %0, 1, 0, %%won; }"
               : "=r"(chosen));
  return chosen;
}

// For a kernel that is launched early: it may touch global memory only after this.
__device__ __forceinline__ void wait_for_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
