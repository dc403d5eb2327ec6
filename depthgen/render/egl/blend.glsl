// vertices = mean + basis * weights, for a stretch of coordinates. Each invocation makes one
// coordinate of MESHES meshes, so the basis is read once for all of them.
layout(local_size_x = GROUP) in;

layout(std430, binding = 0) readonly buffer Basis { float basis[]; };       // (1 + modes, count)
layout(std430, binding = 1) readonly buffer Weights { vec4 weights[]; };    // (groups, modes, MESHES)
layout(std430, binding = 2) writeonly buffer Vertices { float vertices[]; };  // (meshes, coordinates)
layout(location = 0) uniform ivec4 shape;  // first coordinate, count, all coordinates, modes

const int QUADS = MESHES / 4;

void main() {
    int at = int(gl_GlobalInvocationID.x), group = int(gl_WorkGroupID.y);
    int first = shape.x, count = shape.y, coordinates = shape.z, modes = shape.w;
    if (at >= count) return;

    precise vec4 sums[QUADS];
    for (int q = 0; q < QUADS; q++) sums[q] = vec4(basis[at]);
    for (int k = 0; k < modes; k++) {
        float mode = basis[(k + 1) * count + at];
        for (int q = 0; q < QUADS; q++) sums[q] += weights[(group * modes + k) * QUADS + q] * mode;
    }
    for (int m = 0; m < MESHES; m++)
        vertices[(group * MESHES + m) * coordinates + first + at] = sums[m / 4][m % 4];
}
