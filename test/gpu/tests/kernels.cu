// Kernels that follow the real prelude. Each is right if `slip` is 0, and else makes a mistake.
#define KERNEL(name) extern "C" __global__ void name(f32 *x, u32 *word, int slip)

KERNEL(increment) {
    x[blockIdx.x * blockDim.x + threadIdx.x + slip] += 1;
}

KERNEL(move_vector) {
    store_aligned(x + 4, load_aligned<4>(x + slip));
}

KERNEL(use_own_array) {
    f32 own[4] = {1, 2, 3, 4};
    x[0] = own[3 + slip];
}

KERNEL(read_shared) {
    x[0] = ((f32 *)on_chip)[255 + slip];
}

KERNEL(reverse_in_block) {
    f32 *shared = (f32 *)on_chip;
    for (int round = 0; round < 3; round++) {
        shared[threadIdx.x] = x[threadIdx.x];
        if (slip != 1)
            __syncthreads();
        x[threadIdx.x] = shared[blockDim.x - 1 - threadIdx.x];
        if (slip != 2)
            __syncthreads();
    }
}

KERNEL(swap_in_warp) {
    f32 other = x[threadIdx.x ^ (slip == 2 ? 32 : 1)];
    if (slip == 1)
        shuffle(other, 1);
    else
        __syncwarp();
    x[threadIdx.x] = other;
}

KERNEL(store_alike) {
    x[0] = slip ? threadIdx.x + blockIdx.x : 7;
    ((u8 *)(x + 1))[blockIdx.x * blockDim.x + threadIdx.x] = 0;
}

KERNEL(wait_apart) {
    if (slip == 1 && threadIdx.x == 40)
        return;
    if (slip == 2 && threadIdx.x == 40)
        __syncthreads();
    else
        __syncthreads();
}

KERNEL(sum_in_warp) {
    f32 sum = x[threadIdx.x];
    for (int distance = 16; distance > 0; distance /= 2)
        if (!slip || threadIdx.x != 3)
            sum += shuffle(sum, distance);
    x[threadIdx.x] = sum;
}

KERNEL(rotate_in_grid) {
    u32 own = blockIdx.x * blockDim.x + threadIdx.x, count = gridDim.x * blockDim.x;
    for (int round = 0; round < 3; round++) {
        f32 next = x[(own + blockDim.x) % count];
        if (slip != 1)
            grid_barrier(word);
        x[own] = next;
        if (slip != 2 || blockIdx.x > 0 || round < 2)
            grid_barrier(word);
    }
}

KERNEL(note_order) {
    atomicCAS((u64 *)word, 0ull, 1ull + blockIdx.x * blockDim.x + threadIdx.x);
}

KERNEL(narrow) {
    f32 *own = x + 2 * threadIdx.x;
    own[1] = from_bf16(to_bf16(own[0]));
    own[0] = from_f16(to_f16(own[0]));
}

extern "C" __global__ void __launch_bounds__(64) bounded(f32 *, u32 *, int) {}

// It needs more than the 64 registers that a block of 1024 threads can give each.
KERNEL(hungry) {
    f32 kept[100];
#pragma unroll
    for (int i = 0; i < 100; i++)
        kept[i] = ((volatile f32 *)x)[i];
#pragma unroll
    for (int i = 0; i < 100; i++)
        ((volatile f32 *)x)[i] = kept[99 - i];
}
