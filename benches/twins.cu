// CUDA C++ twins of the kernels in `workloads/`. They do the same work on the same layouts, tuned as a CUDA expert would.

// All shared memory is sized by the launch.
extern __shared__ float4 arena[];

// A thread takes four neighbours in one load.
extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* __restrict__ y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (4 * i + 3 < n) {
        float4 from = reinterpret_cast<const float4*>(x)[i], to = reinterpret_cast<float4*>(y)[i];
        reinterpret_cast<float4*>(y)[i] = {to.x + a * from.x, to.y + a * from.y, to.z + a * from.z, to.w + a * from.w};
    } else {
        for (int k = 4 * i; k < n; k++) y[k] += a * x[k];
    }
}

__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    return value;
}

// Blocks of 256 stride over the arrays in wide loads, and each adds once to the total.
extern "C" __global__ void reduce(const float* __restrict__ x, const float* __restrict__ y, float* total, int n) {
    float* sums = reinterpret_cast<float*>(arena);
    int first = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = first < n % 4 ? x[n - 1 - first] * y[n - 1 - first] : 0;
#pragma unroll 2
    for (int i = first; i < n / 4; i += gridDim.x * blockDim.x) {
        float4 a = reinterpret_cast<const float4*>(x)[i], b = reinterpret_cast<const float4*>(y)[i];
        sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    }
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < 32) sum = warp_sum(threadIdx.x < 8 ? sums[threadIdx.x] : 0);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

// A thread walks down four cells of a column, and keeps the cells above and below in registers.
extern "C" __global__ void stencil(const float* __restrict__ u, float* __restrict__ next, int rows, int columns) {
    int top = 4 * blockIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j >= columns) return;
    float column[6], sides[4];
    for (int k = 0; k < 6; k++) column[k] = u[min(max(top + k - 1, 0), rows - 1) * columns + j];
    bool is_edge = j == 0 || j == columns - 1;
    for (int k = 0; k < 4; k++) {
        int at = min(top + k, rows - 1) * columns + j;
        sides[k] = is_edge ? 0 : u[at - 1] + u[at + 1];
    }
    for (int k = 0, i = top; k < 4 && i < rows; k++, i++) {
        bool is_border = is_edge || i == 0 || i == rows - 1;
        next[i * columns + j] = is_border ? column[k + 1] : 0.25f * (column[k] + column[k + 2] + sides[k]);
    }
}

__device__ float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ float3 operator*(float3 a, float3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
__device__ float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
__device__ float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ float4 operator*(float4 a, float s) { return {a.x * s, a.y * s, a.z * s, a.w * s}; }
__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float3 cross(float3 a, float3 b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// A block of one warp stages its sources in shared memory. Their number is a multiple of 128.
extern "C" __global__ void nbody(const float3* __restrict__ p, const float* __restrict__ m, float3* __restrict__ acc,
                                 int n, int sources) {
    float4* staged = arena;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float3 own = p[min(i, n - 1)], sum = {0, 0, 0};
    for (int first = 0; first < sources; first += 128) {
        __syncthreads();
        for (int k = 0; k < 4; k++) {
            int j = first + 32 * k + threadIdx.x;
            staged[j - first] = {p[j].x, p[j].y, p[j].z, m[j]};
        }
        __syncthreads();
#pragma unroll 16
        for (int k = 0; k < 128; k++) {
            float4 source = staged[k];
            float3 d = float3{source.x, source.y, source.z} - own;
            float inverse = rsqrtf(dot(d, d) + 0.01f);
            sum = sum + d * (source.w * inverse * inverse * inverse);
        }
    }
    if (i < n) acc[i] = sum;
}

struct Craft {
    float3 p, v;
    float4 q;
    float3 w;
    float4 r;

    __device__ Craft rate(float4 command) const {
        const float mass = 0.8f, gravity = 9.81f;
        const float3 inertia = {0.005f, 0.006f, 0.009f}, inverse = {1 / 0.005f, 1 / 0.006f, 1 / 0.009f};
        float4 f = float4{r.x * r.x, r.y * r.y, r.z * r.z, r.w * r.w} * (mass * gravity / 4);
        float3 torque = float3{f.x + f.y - f.z - f.w, f.y + f.z - f.x - f.w, f.x + f.z - f.y - f.w};
        float3 axis = {q.x, q.y, q.z}, turn = cross(axis, w) + w * q.w;
        float3 up = {2 * (q.x * q.z + q.y * q.w), 2 * (q.y * q.z - q.x * q.w), 1 - 2 * (q.x * q.x + q.y * q.y)};
        float3 dv = up * ((f.x + f.y + f.z + f.w) * (1 / mass)) - v * 0.1f;
        dv.z -= gravity;
        return {v, dv, float4{turn.x, turn.y, turn.z, -dot(axis, w)} * 0.5f,
                (torque * float3{0.1f, 0.1f, 0.02f} - cross(w, inertia * w)) * inverse,
                (command + r * -1) * (1 / 0.03f)};
    }

    __device__ Craft plus(float h, Craft k) const {
        return {p + k.p * h, v + k.v * h, q + k.q * h, w + k.w * h, r + k.r * h};
    }
};

// Each of the 17 components of the state, and of the 4 of the command, has a plane of `n`.
extern "C" __global__ void quadrotor(float* __restrict__ crafts, const float* __restrict__ commands, int n, int steps) {
    int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= n) return;
    const float dt = 0.005f;
    Craft s;
    float* parts[] = {&s.p.x, &s.p.y, &s.p.z, &s.v.x, &s.v.y, &s.v.z, &s.q.x, &s.q.y, &s.q.z,
                      &s.q.w, &s.w.x, &s.w.y, &s.w.z, &s.r.x, &s.r.y, &s.r.z, &s.r.w};
    for (int k = 0; k < 17; k++) *parts[k] = crafts[k * n + e];
    float4 command = {commands[e], commands[n + e], commands[2 * n + e], commands[3 * n + e]};
    for (int step = 0; step < steps; step++) {
        Craft k1 = s.rate(command);
        Craft k2 = s.plus(dt / 2, k1).rate(command);
        Craft k3 = s.plus(dt / 2, k2).rate(command);
        Craft k4 = s.plus(dt, k3).rate(command);
        s = s.plus(dt / 6, k1.plus(2, k2).plus(2, k3).plus(1, k4));
        s.q = s.q * rsqrtf(s.q.x * s.q.x + s.q.y * s.q.y + s.q.z * s.q.z + s.q.w * s.q.w);
    }
    for (int k = 0; k < 17; k++) crafts[k * n + e] = *parts[k];
}

// The kernels `assemble` and `factor` of `examples/tiled_hessian`, for 111 degrees of freedom.
constexpr int N = 111, THREADS = 64, CELL = 3, CELLS = 19, WIDTH = CELL * CELLS, STAGED = 32;

extern "C" __global__ void __launch_bounds__(CELLS * CELLS)
    assemble(const float* __restrict__ mass, const float* __restrict__ jacobian, const float* __restrict__ weights,
             float* __restrict__ hessian, int constraints) {
    auto left = reinterpret_cast<float(*)[WIDTH]>(arena), right = left + STAGED;
    int env = blockIdx.x, tid = threadIdx.x, row = tid / CELLS * CELL, col = tid % CELLS * CELL;
    for (int top = 0; top < N; top += WIDTH) {
        for (int side = 0; side <= top; side += WIDTH) {
            bool needed = top + row < N && side + col <= top + row;
            float sum[CELL][CELL] = {};
            for (int first = 0; first < constraints; first += STAGED) {
                int count = min(STAGED, constraints - first);
                for (int k = tid; k < count * WIDTH; k += CELLS * CELLS) {
                    int c = k / WIDTH, at = k % WIDTH, which = env * constraints + first + c;
                    float own = jacobian[which * N + min(top + at, N - 1)];
                    left[c][at] = own * weights[which];
                    right[c][at] = side == top ? own : jacobian[which * N + side + at];
                }
                __syncthreads();
                if (needed) {
                    for (int c = 0; c < count; c++)
                        for (int i = 0; i < CELL; i++)
                            for (int j = 0; j < CELL; j++) sum[i][j] += left[c][row + i] * right[c][col + j];
                }
                __syncthreads();
            }
            for (int i = 0; i < CELL; i++) {
                for (int j = 0; j < CELL; j++) {
                    int r = top + row + i, c = side + col + j, at = (env * N + r) * N + c;
                    if (r < N && c <= r) hessian[at] = mass[at] + sum[i][j];
                }
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    factor(const float* __restrict__ hessian, const float* __restrict__ b, float* __restrict__ x) {
    auto h = reinterpret_cast<float(*)[N + 1]>(arena);
    int env = blockIdx.x, tid = threadIdx.x;
    for (int row = 0; row < N; row++)
        for (int col = tid; col <= row; col += THREADS) h[row][col] = hessian[(env * N + row) * N + col];
    for (int row = tid; row < N; row += THREADS) h[row][N] = b[env * N + row];
    __syncthreads();
    for (int col = 0; col < N; col++) {
        for (int row = col + tid; row < N; row += THREADS) {
            float rest = h[row][col];
            for (int k = 0; k < col; k++) rest -= h[row][k] * h[col][k];
            h[row][col] = rest;
        }
        __syncthreads();
        float scale = rsqrtf(h[col][col]), solved = h[col][N] * scale;
        for (int row = col + 1 + tid; row < N; row += THREADS) {
            float entry = h[row][col] * scale;
            h[row][col] = entry;
            h[row][N] -= entry * solved;
        }
        __syncthreads();
    }
    for (int row = tid; row < N; row += THREADS) {
        h[row][row] = rsqrtf(h[row][row]);
        h[row][N] *= h[row][row];
    }
    __syncthreads();
    for (int done = N - 1; done >= 0; done--) {
        float solved = h[done][N] * h[done][done];
        for (int row = tid; row < done; row += THREADS) h[row][N] -= h[done][row] * solved;
        __syncthreads();
    }
    for (int row = tid; row < N; row += THREADS) x[env * N + row] = h[row][N] * h[row][row];
}

extern "C" __global__ void mandelbrot(int* __restrict__ counts, int rows, int columns) {
    int i = blockIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j >= columns) return;
    float cx = (j + 0.5f) * (3.0f / columns) - 2, cy = (i + 0.5f) * (3.0f / rows) - 1.5f, x = 0, y = 0;
    int count = 0;
    for (; count < 256 && x * x + y * y <= 4; count++) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    counts[i * columns + j] = count;
}

__device__ float wave(float x) { return sinf(x) * expf(-0.25f * x) + logf(1 + x * x); }

// The length is a multiple of four.
extern "C" __global__ void transcendental(const float4* __restrict__ x, float4* __restrict__ y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (4 * i >= n) return;
    float4 own = x[i];
    y[i] = {wave(own.x), wave(own.y), wave(own.z), wave(own.w)};
}

// A warp has an environment, whose row of 100 floats is 25 wide accesses.
extern "C" __global__ void delay_buffer(int t, const bool* __restrict__ reset, const float4* __restrict__ data,
                                        const int* __restrict__ lag, float4* __restrict__ ring, int* __restrict__ count,
                                        float4* __restrict__ out, int envs) {
    const int history = 11, width = 25;
    int e = (blockIdx.x * blockDim.x + threadIdx.x) / 32, k = threadIdx.x % 32;
    if (e >= envs) return;
    int filled = reset[t * envs + e] ? 1 : min(count[e] + 1, history);
    __syncwarp();
    if (k == 0) count[e] = filled;
    if (k >= width) return;
    int slot = (t - min(lag[e], filled - 1)) % history;
    ring[(t % history * envs + e) * width + k] = data[e * width + k] + float4{1, 1, 1, 1} * t;
    out[e * width + k] = ring[(slot * envs + e) * width + k];
}

// Loads or stores a struct of floats, each of which has a plane of `n`.
template <typename T>
__device__ T gather(const float* planes, int at, int n) {
    float parts[sizeof(T) / 4];
    for (int k = 0; k < sizeof(T) / 4; k++) parts[k] = planes[k * n + at];
    T value;
    memcpy(&value, parts, sizeof(T));
    return value;
}

template <typename T>
__device__ void scatter(float* planes, int at, int n, T value) {
    float parts[sizeof(T) / 4];
    memcpy(parts, &value, sizeof(T));
    for (int k = 0; k < sizeof(T) / 4; k++) planes[k * n + at] = parts[k];
}

// A matrix, by its columns.
struct Mat3 {
    float3 x, y, z;

    __device__ Mat3 operator+(Mat3 b) const { return {x + b.x, y + b.y, z + b.z}; }
    __device__ Mat3 operator*(float s) const { return {x * s, y * s, z * s}; }
    __device__ float3 operator*(float3 v) const { return x * v.x + y * v.y + z * v.z; }
    __device__ Mat3 operator*(Mat3 b) const { return {*this * b.x, *this * b.y, *this * b.z}; }
    __device__ Mat3 transposed() const { return {{x.x, y.x, z.x}, {x.y, y.y, z.y}, {x.z, y.z, z.z}}; }
    __device__ Mat3 plus_diagonal(float s) const { return {{x.x + s, x.y, x.z}, {y.x, y.y + s, y.z}, {z.x, z.y, z.z + s}}; }
};

__device__ Mat3 outer(float3 a, float3 b) { return {a * b.x, a * b.y, a * b.z}; }

struct Particle {
    float3 x, v;
    Mat3 c, f;
};

constexpr int SIDE = 64;
constexpr float DX = 1.0f / SIDE, DT = 2e-4f, MASS = DX * DX * DX / 8;

template <typename Visit>
__device__ void each_node(float3 x, Visit visit) {
    float at[3] = {x.x * SIDE, x.y * SIDE, x.z * SIDE}, f[3], weights[3][3];
    int first = 0;
    for (int axis = 0; axis < 3; axis++) {
        float base = floorf(at[axis] - 0.5f), own = f[axis] = at[axis] - base;
        first = first * SIDE + int(base);
        weights[axis][0] = 0.5f * (1.5f - own) * (1.5f - own);
        weights[axis][1] = 0.75f - (own - 1) * (own - 1);
        weights[axis][2] = 0.5f * (own - 0.5f) * (own - 0.5f);
    }
#pragma unroll
    for (int node = 0; node < 27; node++) {
        int i = node / 9, j = node / 3 % 3, k = node % 3;
        visit(first + (i * SIDE + j) * SIDE + k, weights[0][i] * weights[1][j] * weights[2][k],
              float3{i - f[0], j - f[1], k - f[2]} * DX);
    }
}

// The three kernels of `mpm`. The host clears the grid.
extern "C" __global__ void to_grid(const float* __restrict__ particles, float4* __restrict__ grid, int n) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= n) return;
    auto [x, v, c, f] = gather<Particle>(particles, p, n);
    Mat3 stress = ((f * f.transposed()) * 160).plus_diagonal(120 * logf(dot(f.x, cross(f.y, f.z))) - 160);
    Mat3 affine = stress * (-DT * MASS * 4 / (DX * DX)) + c * MASS;
    float3 momentum = v * MASS;
    each_node(x, [&](int node, float weight, float3 way) {
        float3 share = (momentum + affine * way) * weight;
#if __CUDA_ARCH__ >= 900
        atomicAdd(&grid[node], {share.x, share.y, share.z, weight * MASS});
#else
        atomicAdd(&grid[node].x, share.x);
        atomicAdd(&grid[node].y, share.y);
        atomicAdd(&grid[node].z, share.z);
        atomicAdd(&grid[node].w, weight * MASS);
#endif
    });
}

extern "C" __global__ void update_grid(float4* __restrict__ grid, int layers) {
    int node = blockIdx.x * blockDim.x + threadIdx.x;
    float4 own = grid[node];
    if (own.w <= 0) return;
    auto confine = [](float u, int at, int extent) { return at < 3 ? fmaxf(u, 0) : at + 3 >= extent ? fminf(u, 0) : u; };
    float inverse = 1 / own.w;
    grid[node] = {confine(own.x * inverse, node / (SIDE * SIDE), layers), confine(own.y * inverse, node / SIDE % SIDE, SIDE),
                  confine(own.z * inverse - DT * 9.81f, node % SIDE, SIDE), own.w};
}

extern "C" __global__ void to_particles(float* __restrict__ particles, const float4* __restrict__ grid, int n) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= n) return;
    Particle old = gather<Particle>(particles, p, n);
    float3 v = {};
    Mat3 c = {};
    each_node(old.x, [&](int node, float weight, float3 way) {
        float4 own = grid[node];
        float3 share = float3{own.x, own.y, own.z} * weight;
        v = v + share;
        c = c + outer(share, way);
    });
    c = c * (4 / (DX * DX));
    scatter(particles, p, n, Particle{old.x + v * DT, v, c, old.f + c * old.f * DT});
}

struct Pose {
    float3 x, axis;
    float w;

    __device__ Pose moved(float3 by, float3 angle) const {
        float3 next = axis + (cross(axis, angle) + angle * w) * 0.5f;
        float next_w = w - 0.5f * dot(axis, angle), scale = rsqrtf(dot(next, next) + next_w * next_w);
        return {x + by, next * scale, next_w * scale};
    }

    __device__ Mat3 rotation() const {
        auto [i, j, k] = axis;
        return {{1 - 2 * (j * j + k * k), 2 * (i * j + k * w), 2 * (i * k - j * w)},
                {2 * (i * j - k * w), 1 - 2 * (i * i + k * k), 2 * (j * k + i * w)},
                {2 * (i * k + j * w), 2 * (j * k - i * w), 1 - 2 * (i * i + j * j)}};
    }
};

struct Body {
    Pose pose;
    float3 v, w;
};

struct Inertia {
    float3 moments, inverse_moments;
    float inverse_mass;
};

// A thread has a chain. A body is predicted, joined to the one before, and finished in one pass along it.
extern "C" __global__ void xpbd_chain(float* __restrict__ bodies, const float* __restrict__ inertias, int envs) {
    const int count = 16;
    const float arm = 0.05f, h = 1.0f / 480, alpha = 1e-6f / (h * h);
    int e = blockIdx.x * blockDim.x + threadIdx.x, n = count * envs;
    if (e >= envs) return;
    Body chain[count];
    Inertia inertia[count];
    for (int b = 0; b < count; b++) {
        chain[b] = gather<Body>(bodies, b * envs + e, n);
        inertia[b] = gather<Inertia>(inertias, b * envs + e, n);
    }
    auto finish = [&](int b, Pose now) {
        Pose old = chain[b].pose;
        float3 turn = now.axis * old.w - old.axis * now.w - cross(old.axis, now.axis);
        chain[b] = {now, (now.x - old.x) * (1 / h), turn * (2 / h)};
    };
    auto give = [&](Mat3 r, Inertia of) {
        float3 levers = of.inverse_moments * (arm * arm);
        return outer(r.y * levers.z, r.y) + outer(r.z * levers.y, r.z);
    };
    for (int substep = 0; substep < 8; substep++) {
        Pose a = {{-arm, 0, 0}, {}, 1};
        Inertia of_a = {};
#pragma unroll 1
        for (int j = 0; j < count; j++) {
            auto [pose, v, w] = chain[j];
            Inertia of_b = inertia[j];
            v.z -= h * 9.81f;
            Pose b = pose.moved(v * h, (w - cross(w, of_b.moments * w) * of_b.inverse_moments * h) * h);
            Mat3 ra = a.rotation(), rb = b.rotation();
            Mat3 k = (give(ra, of_a) + give(rb, of_b)).plus_diagonal(of_a.inverse_mass + of_b.inverse_mass + alpha);
            float3 k0 = {k.x.x, k.y.x, k.z.x}, k1 = {k.y.x, k.y.y, k.z.y}, c0 = cross(k1, k.z);
            float3 d = b.x - a.x - (ra.x + rb.x) * arm;
            float3 p = float3{dot(c0, d), dot(cross(k.z, k0), d), dot(cross(k0, k1), d)} * (1 / dot(k0, c0));
            auto push = [&](Pose own, Mat3 r, Inertia of, float sign) {
                return own.moved(p * (sign * of.inverse_mass), float3{0, -dot(r.z, p), dot(r.y, p)} * (of.inverse_moments * arm));
            };
            if (j > 0) finish(j - 1, push(a, ra, of_a, 1));
            a = push(b, rb, of_b, -1);
            of_a = of_b;
        }
        finish(count - 1, a);
    }
    for (int b = 0; b < count; b++) scatter(bodies, b * envs + e, n, chain[b]);
}
