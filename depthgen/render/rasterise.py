"""The CPU rasteriser's kernels: 16 meshes at once, one in each lane of a vector.

A face's triangle covers about a pixel or less, so the cost is per triangle, and vectors go across
meshes and not across pixels. The lanes hold different faces seen from nearly the same side, so
they agree on which triangles face away and on how large the others are. No lane's result depends
on another lane or on the order of the triangles. Only a large triangle is drawn lane by lane.

A branch on the size of a triangle would be mispredicted most of the time. So every triangle of a
patch gets one pixel of its box tested, and those with pixels left go round again.

Array indices are unsigned, which spares numba's check for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from depthgen._runtime.jit import inlined, kernel
from depthgen._runtime.simd import (
    LANE_NUMBERS,
    LANES,
    aligned_empty,
    ceil,
    count_bits,
    load,
    maximum,
    minimum,
    prefetch,
    rint,
    splat,
    store,
    store_word,
    where,
)
from depthgen.render.patches import MAX_TRIANGLES, Patches
from depthgen.render.renderer import MAX_STEPS, NEAR_MM, SHARE_BITS, SHARE_STEPS, STEPS_PER_MM
from depthgen.types import Float32Array, Int32Array, UInt8Array, UInt16Array, UInt32Array

_POINT = 3 * LANES
_QUEUED = 16  # vectors, so that one byte can name any queued lane
_LARGE_PIXELS = 64  # in a box; from here on, walking it costs more than sweeping each lane's
_FIELDS = 13
# A triangle's walk through its box: the box, the next pixel, and how 1/z changes.
_LEFT, _RIGHT, _BOTTOM, _U, _V, _TOWARDS_B, _TOWARDS_C, _PER_AREA, _WALK = range(
    0, 9 * LANES, LANES
)
_VERTICES_AHEAD = 64
_LARGEST_CACHED_SIZE = 350  # above it, 16 images are too much for the cache
_EACH_BYTE = 0x0101010101010101
# For each byte, the places of its set bits, packed one to a byte.
_SET_BITS = np.array(
    [
        int.from_bytes(bytes(bit for bit in range(8) if byte >> bit & 1), "little")
        for byte in range(256)
    ],
    np.uint64,
)


class Barycentrics(NamedTuple):
    """More working memory, for when each pixel's barycentric coordinates are wanted too."""

    images: UInt32Array  # laid out as the canvas's nearness is, but flat
    queued_shares: UInt32Array
    queued_triangles: UInt32Array

    @classmethod
    def blank(cls, pixels: int) -> "Barycentrics":
        return cls(*(np.zeros(count, np.uint32) for count in (pixels, _QUEUED * LANES, _QUEUED)))


class Canvas(NamedTuple):
    """One thread's working memory."""

    nearness: Float32Array  # (16, padded H * W) the largest 1/z so far, all zero between views
    lane_starts: UInt32Array  # where each lane's image starts in `nearness`
    screen: Float32Array  # u, v and 1/z of one patch's vertices
    walks: Float32Array  # of the patch's triangles
    unfinished: UInt32Array  # those of them that have pixels left
    triangle: Float32Array  # (13, 16) what `_sweep` is given
    queued_nearness: Float32Array
    queued_pixels: UInt32Array
    queued_hits: UInt16Array  # one bit a lane
    hit_places: UInt8Array

    @classmethod
    def blank(cls, pixels: int) -> "Canvas":
        # The padding keeps one pixel of the 16 images from falling into one set of the cache.
        nearness = np.zeros((LANES, pixels + 17 * LANES), np.float32)
        return cls(
            nearness=nearness,
            lane_starts=np.arange(LANES, dtype=np.uint32) * np.uint32(nearness.shape[1]),
            screen=aligned_empty((3 * MAX_TRIANGLES * _POINT,)),
            walks=aligned_empty((MAX_TRIANGLES * _WALK,)),
            unfinished=np.empty(MAX_TRIANGLES + 1, np.uint32),
            triangle=aligned_empty((_FIELDS, LANES)),
            queued_nearness=aligned_empty((_QUEUED * LANES,)),
            queued_pixels=aligned_empty((_QUEUED * LANES,), np.uint32),
            queued_hits=np.empty(_QUEUED, np.uint16),
            hit_places=np.empty(_QUEUED * LANES + 8, np.uint8),
        )


@inlined
def _row(matrix: Float32Array, row: int) -> Any:
    at = 4 * LANES * row
    return (
        load(matrix, at),
        load(matrix, at + LANES),
        load(matrix, at + 2 * LANES),
        load(matrix, at + 3 * LANES),
    )


@inlined
def _dot(row: Any, x: Any, y: Any, z: Any) -> Any:
    return row[0] * x + row[1] * y + row[2] * z + row[3]


@inlined
def _project(
    world: Float32Array, vertices: UInt32Array, matrix: Float32Array, screen: Float32Array
) -> None:
    u_row, v_row, z_row = _row(matrix, 0), _row(matrix, 1), _row(matrix, 2)
    for slot in range(len(vertices)):
        at = vertices[slot] * _POINT
        x, y, z = load(world, at), load(world, at + LANES), load(world, at + 2 * LANES)
        for axis in range(3):
            prefetch(world, np.int64(at) + _VERTICES_AHEAD * _POINT + axis * LANES)
        depth = _dot(z_row, x, y, z)
        # NaN fails every comparison, which drops the triangles that touch this vertex.
        nearness = where(depth >= NEAR_MM, 1 / depth, splat(np.nan))
        store(screen, slot * _POINT, _dot(u_row, x, y, z) * nearness)
        store(screen, slot * _POINT + LANES, _dot(v_row, x, y, z) * nearness)
        store(screen, slot * _POINT + 2 * LANES, nearness)


@inlined
def _corner(screen: Float32Array, vertex: int) -> Any:
    at = vertex * _POINT
    return load(screen, at), load(screen, at + LANES), load(screen, at + 2 * LANES)


@inlined
def _fetch_pixels(canvas: Canvas, vertices: int, width: int, height: int) -> None:
    """Start loading the pixels under a patch. It borrows the list, which is not yet used."""
    for vertex in range(0, vertices, 2):
        u, v, _ = _corner(canvas.screen, vertex)
        row, column = ceil(minimum(maximum(v, 0), height)), minimum(maximum(u, 0), width)
        store(canvas.unfinished, 0, row * width + column)
        for lane in range(LANES):
            prefetch(canvas.nearness[lane], canvas.unfinished[lane])


@inlined
def _edge(a: Any, b: Any, u: Any, v: Any) -> Any:
    """Twice the area of (u, v), a, b. Swapping a and b negates it exactly, so edges never crack."""
    return (b[0] - u) * (a[1] - v) - (b[1] - v) * (a[0] - u)


@inlined
def _span(a: Any, b: Any, c: Any, size: int) -> Any:
    """Along one axis, the first pixel centre in a triangle's box, and where the box ends."""
    first = ceil(maximum(minimum(minimum(a, b), c), 0))
    return first, minimum(maximum(maximum(a, b), c), size - 1)


@inlined
def _corners(screen: Float32Array, triangles: UInt32Array, triangle: int) -> Any:
    corners = triangles[np.uint32(triangle)]
    return _corner(screen, corners[0]), _corner(screen, corners[1]), _corner(screen, corners[2])


@inlined
def _begin_walk(points: Any, area: Any, width: int, height: int) -> Any:
    """A lane with nothing to draw has its bottom above its top."""
    a, b, c = points
    left, right = _span(a[0], b[0], c[0], width)
    top, bottom = _span(a[1], b[1], c[1], height)
    bottom, per_area = where((area > 0) & (left <= right), bottom, -1), 1 / area
    towards_b, towards_c = (b[2] - a[2]) * per_area, (c[2] - a[2]) * per_area
    return left, right, bottom, left, top, towards_b, towards_c, per_area


@inlined
def _walk_so_far(walks: Float32Array, at: int) -> Any:
    box = load(walks, at + _LEFT), load(walks, at + _RIGHT), load(walks, at + _BOTTOM)
    slopes = load(walks, at + _TOWARDS_B), load(walks, at + _TOWARDS_C), load(walks, at + _PER_AREA)
    return (*box, load(walks, at + _U), load(walks, at + _V), *slopes)


@inlined
def _sample(a: Any, b: Any, c: Any, towards_b: Any, towards_c: Any, u: Any, v: Any) -> Any:
    """Whether (u, v) is in the triangle, its 1/z there, and twice the areas opposite b and c."""
    share_b, share_c = _edge(c, a, u, v), _edge(a, b, u, v)
    inside = minimum(minimum(_edge(b, c, u, v), share_b), share_c) >= 0
    return inside, a[2] + share_b * towards_b + share_c * towards_c, share_b, share_c


@inlined
def _sweep(canvas: Canvas, width: int, points: Any, walk: Any) -> None:
    """Draw the rest of a large triangle lane by lane, with the vector along a row of pixels."""
    p, q, r = points
    triangle = p[0], p[1], p[2], q[0], q[1], r[0], r[1], walk[5], walk[6], *walk[:3], walk[4]
    live = walk[4] <= walk[2]
    for field in range(_FIELDS):
        store(canvas.triangle, field * LANES, triangle[field])
    for lane in range(LANES):
        if not live >> lane & 1:
            continue
        own, image = canvas.triangle[:, lane], canvas.nearness[lane]
        a, b, c = (own[0], own[1], own[2]), (own[3], own[4]), (own[5], own[6])
        towards_b, towards_c, right = own[7], own[8], own[10]
        bottom, top = int(own[11]), int(own[12])
        for left in range(int(own[9]), int(right) + 1, LANES):
            u, v = load(LANE_NUMBERS, 0) + left, splat(top)
            in_box = u <= right
            for at in range(top * width + left, bottom * width + left + 1, width):
                inside, value, _, _ = _sample(a, b, c, towards_b, towards_c, u, v)
                before = load(image, at)
                store(image, at, where(inside & in_box, maximum(value, before), before))
                v = v + 1


@inlined
def _sweep_the_large(canvas: Canvas, width: int, triangles: UInt32Array, count: int) -> int:
    """Returns how many of the unfinished triangles are left."""
    kept = 0
    for place in range(count):
        triangle = canvas.unfinished[np.uint32(place)]
        walk = _walk_so_far(canvas.walks, triangle * _WALK)
        left, right, bottom, _, v = walk[:5]
        if ((right - left + 1) * (bottom - v + 1) > _LARGE_PIXELS) & (v <= bottom):
            _sweep(canvas, width, _corners(canvas.screen, triangles, triangle), walk)
        else:
            canvas.unfinished[np.uint32(kept)] = triangle
            kept += 1
    return kept


@inlined
def _steps(share: Any) -> Any:
    return rint(minimum(maximum(share, 0), 1) * SHARE_STEPS)


@inlined
def _step(
    canvas: Canvas,
    width: int,
    points: Any,
    walk: Any,
    at: int,
    queued: int,
    number: int,
    barycentrics: Barycentrics | None,
) -> bool:
    """Queue each lane's next pixel of a triangle. Returns whether any lane has more."""
    left, right, bottom, u, v, towards_b, towards_c, per_area = walk
    a, b, c = points
    inside, value, share_b, share_c = _sample(a, b, c, towards_b, towards_c, u, v)
    store(canvas.queued_nearness, queued * LANES, value)
    store(canvas.queued_pixels, queued * LANES, v * width + u)
    canvas.queued_hits[np.uint64(queued)] = inside & (v <= bottom)
    if barycentrics is not None:
        shares = _steps(share_b * per_area) * (SHARE_STEPS + 1) + _steps(share_c * per_area)
        store(barycentrics.queued_shares, queued * LANES, shares)
        barycentrics.queued_triangles[np.uint64(queued)] = number
    row_done = u + 1 > right
    u, v = where(row_done, left, u + 1), where(row_done, v + 1, v)
    store(canvas.walks, at + _U, u)
    store(canvas.walks, at + _V, v)
    return (v <= bottom) != 0


@inlined
def _keep_nearest(
    canvas: Canvas,
    nearness: Int32Array,
    queued_nearness: Int32Array,
    count: int,
    barycentrics: Barycentrics | None,
) -> None:
    """Empty the queue into the images, with no branch that depends on a lane."""
    hits = 0
    for vector in range(count):
        for half in range(2):
            bits = np.uint8(canvas.queued_hits[vector] >> 8 * half)
            first_place = np.uint64((vector * LANES + 8 * half) * _EACH_BYTE)
            store_word(canvas.hit_places, hits, _SET_BITS[bits] + first_place)
            hits += count_bits(bits)
    for hit in range(hits):
        place = canvas.hit_places[hit]
        pixel = np.uint32(canvas.lane_starts[np.uint8(place % LANES)] + canvas.queued_pixels[place])
        if barycentrics is not None:
            barycentric = (
                barycentrics.queued_triangles[place // LANES] << 2 * SHARE_BITS
                | barycentrics.queued_shares[place]
            )
            if (queued_nearness[place], barycentric) > (
                nearness[pixel],
                barycentrics.images[pixel],
            ):
                barycentrics.images[pixel] = barycentric
        nearness[pixel] = max(nearness[pixel], queued_nearness[place])


@kernel
def draw(
    world: Float32Array,
    patches: Patches,
    matrix: Float32Array,
    width: int,
    height: int,
    canvas: Canvas,
    nearness: Int32Array,
    barycentrics: Barycentrics | None,
) -> None:
    """Draw (V, 3, 16) vertices through (3, 4, 16) projections.

    `nearness` is the canvas's own, flat and as integers: positive floats sort as their bits do.
    """
    queued_nearness = canvas.queued_nearness.view(np.int32)
    screen, walks, unfinished, queued = canvas.screen, canvas.walks, canvas.unfinished, 0
    for patch in range(len(patches.vertex_starts) - 1):
        vertices = patches.vertices[patches.vertex_starts[patch] : patches.vertex_starts[patch + 1]]
        _project(world, vertices, matrix, screen)
        if width * height > _LARGEST_CACHED_SIZE**2:
            _fetch_pixels(canvas, len(vertices), width, height)
        own = slice(patches.triangle_starts[patch], patches.triangle_starts[patch + 1])
        triangles, numbers, count = patches.triangles[own], patches.triangle_order[own], 0

        for triangle in range(len(triangles)):
            points = _corners(screen, triangles, triangle)
            area = _edge(points[1], points[2], points[0][0], points[0][1])
            if not area > 0:
                continue
            walk, at = _begin_walk(points, area, width, height), triangle * _WALK
            for field in _LEFT, _RIGHT, _BOTTOM, _TOWARDS_B, _TOWARDS_C:
                store(walks, at + field, walk[field // LANES])
            if barycentrics is not None:
                store(walks, at + _PER_AREA, walk[-1])
            unfinished[np.uint32(count)], number = triangle, numbers[np.uint32(triangle)]
            count += _step(canvas, width, points, walk, at, queued, number, barycentrics)
            if (queued := queued + 1) == _QUEUED:
                _keep_nearest(canvas, nearness, queued_nearness, _QUEUED, barycentrics)
                queued = 0

        if barycentrics is None:
            count = _sweep_the_large(canvas, width, triangles, count)
        while count:
            waiting, count = count, 0
            for place in range(waiting):
                triangle = unfinished[np.uint32(place)]
                at, number = triangle * _WALK, numbers[np.uint32(triangle)]
                points, walk = _corners(screen, triangles, triangle), _walk_so_far(walks, at)
                unfinished[np.uint32(count)] = triangle
                count += _step(canvas, width, points, walk, at, queued, number, barycentrics)
                if (queued := queued + 1) == _QUEUED:
                    _keep_nearest(canvas, nearness, queued_nearness, _QUEUED, barycentrics)
                    queued = 0
    _keep_nearest(canvas, nearness, queued_nearness, queued, barycentrics)


@kernel
def develop(nearness: Float32Array, images: UInt16Array, view: int) -> None:
    """Turn the lanes' 1/z into depth steps in `images[:, view]`, and wipe the canvas."""
    for lane in range(len(images)):
        source, image = nearness[lane], images[lane, view]
        for pixel in range(len(image)):
            steps = np.float32(STEPS_PER_MM) / source[pixel] + np.float32(0.5)
            image[pixel] = np.int32(steps if steps < np.float32(MAX_STEPS + 1) else np.float32(0))
            source[pixel] = 0
