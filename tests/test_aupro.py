"""AUPRO against its definition, in exact fractions."""

import itertools
import pickle
from fractions import Fraction

import numpy as np
import pytest

import gpuauc
from gpuauc import AuproAccumulator, aupro
from tests.arrays import assert_close, bfloat16


def regions_of(mask):
    unseen = set(map(tuple, np.argwhere(mask).tolist()))
    while unseen:
        region = [unseen.pop()]
        for row, column in region:
            touching = unseen & {(row + i, column + j) for i in (-1, 0, 1) for j in (-1, 0, 1)}
            unseen -= touching
            region += touching
        yield tuple(np.transpose(region))


def by_definition(masks, maps, max_fpr=0.3):
    images = list(zip(masks, maps, strict=True))
    regions = [scores[region] for mask, scores in images for region in regions_of(mask == 1)]
    normal = np.concatenate([scores[mask == 0] for mask, scores in images])

    def share(scores, threshold):
        return Fraction(int((scores >= threshold).sum()), len(scores))

    curve = [(0, 0)] + [
        (share(normal, t), sum(share(region, t) for region in regions) / len(regions))
        for t in np.unique(np.concatenate([normal, *regions]))[::-1]
    ]
    area, limit = 0, Fraction(max_fpr)
    for (x0, y0), (x1, y1) in itertools.pairwise(curve):
        if x0 < min(x1, limit):
            width = min(x1, limit) - x0
            area += width * (y0 + (y1 - y0) * width / (x1 - x0) / 2)
    return float(area / limit)


def images(seed, shape=(4, 9, 7), dtype="float32"):
    rng = np.random.default_rng(seed)
    masks = (rng.random(shape) < 0.25) & (rng.random((*shape[:2], 1)) < 0.7)
    return masks, (rng.normal(masks, 1) * 30 + 100).clip(0, 255).astype(dtype)


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("max_fpr", [0.001, 0.3, 1])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "uint8", "bool"])
def test_it_equals_its_definition(dtype, max_fpr, device, to_device):
    masks, maps = images(0, dtype="uint8" if dtype == "bool" else dtype)
    maps = maps > 120 if dtype == "bool" else maps
    ours = aupro(to_device(masks), to_device(maps), max_fpr=max_fpr, device=device)
    assert_close(ours, by_definition(masks, maps, max_fpr))


def test_scores_at_both_ends_of_their_dtype(device):
    masks, maps = images(1)
    for low, high, dtype in (0, 65535, "uint16"), (-np.inf, np.inf, "float32"):
        extreme = np.select([maps < 90, maps > 130], [low, high], maps).astype(dtype)
        assert_close(aupro(masks, extreme, device=device), by_definition(masks, extreme))


def test_regions_join_at_corners_but_not_across_images_or_edges():
    masks = np.array([[[1, 0, 0], [0, 1, 0], [0, 0, 1]], [[0, 0, 1], [1, 0, 0], [0, 0, 0]]])
    found = np.where(masks * [[[1]], [[0]]], 2, 1 - masks)  # the diagonal, of three regions
    assert_close(aupro(masks, found), 1 / 3)


def test_the_shapes_and_labels_that_data_sets_have(device):
    masks, maps = images(2)
    wanted = by_definition(masks, maps)
    assert_close(aupro(masks[:, None].astype(np.float32), maps, device=device), wanted)
    assert_close(aupro(masks, maps[..., None], device=device), wanted)
    assert_close(aupro(masks * np.uint8(255), maps, pos_label=255, device=device), wanted)
    assert_close(aupro(masks[0].T, maps[0].T, device=device), by_definition(masks[:1], maps[:1]))


def test_dropped_pixels_are_in_no_region(device):
    masks, maps = images(3)
    labels = np.where(np.arange(7) == 3, 255, masks)
    wanted = by_definition(labels, maps)
    maps[..., 3] = np.nan
    assert_close(aupro(labels, maps, ignore_index=255, device=device), wanted)
    assert_close(aupro(masks, maps, mask=labels < 255, device=device), wanted)


@pytest.mark.parametrize(
    ("masks", "maps", "message"),
    [
        ([[0, 255]], [[1, 2]], "masks holds 0, 255.*pos_label="),
        ([[0, 0.5]], [[3, 2]], "masks is fractional"),
        ([[0, 1]], [[np.nan, 2]], "maps is NaN"),
        ([[0, 1]], [[-np.nan, 2]], "maps is NaN"),
        ([[0, 1]], [[1, np.nan]], "maps is NaN"),
        ([[0, 0]], [[1, np.nan]], "maps is NaN"),
        ([np.eye(2), np.eye(3)], [np.eye(2), np.eye(3)], "one update for each"),
        ([0, 1], [1, 2], "regions need images"),
        (np.zeros((4, 4, 1)), np.zeros((4, 4, 1)), "regions need images"),
        (np.zeros((2, 3, 4, 4)), np.zeros((2, 3, 4, 4)), "one channel"),
        (np.zeros((2, 4, 4)), np.zeros((2, 2, 2)), "Resize the maps"),
    ],
)
def test_bad_input(masks, maps, message, device):
    accumulator = AuproAccumulator(device=device)
    with pytest.raises(ValueError, match=message):
        aupro(masks, maps, device=device)
    with pytest.raises(ValueError, match=message):
        accumulator.update(masks, maps)
    with pytest.raises(ValueError, match="empty"):
        accumulator.aupro()


@pytest.mark.parametrize("max_fpr", [0, 30, np.nan])
def test_bad_max_fpr(max_fpr):
    with pytest.raises(ValueError, match="max_fpr must be"):
        aupro(*images(0), max_fpr=max_fpr)


@pytest.mark.parametrize(("label", "absent"), [(0, "defect"), (1, "normal")])
def test_one_class_is_nan(label, absent, device):
    arrays, accumulator = ([[label, label]], [[1, 2]]), AuproAccumulator(device=device)
    accumulator.update(*arrays)
    for compute in accumulator.aupro, lambda: aupro(*arrays, device=device):
        with pytest.warns(gpuauc.UndefinedMetricWarning, match=f"no {absent} pixel"):
            assert np.isnan(compute())


@pytest.mark.usefixtures("any_block_size")
def test_batches_of_any_size_and_dtype_merge_and_pickle(device, to_device):
    batches = [images(4), images(5, (2, 5, 11), bfloat16()), images(6, (1, 6, 6), "float64")]
    batches.append((np.zeros((1, 3, 3)), np.full((1, 3, 3), 150, np.int16)))
    first, second = AuproAccumulator(), AuproAccumulator(device=device)
    first.update(*map(to_device, batches[0]))
    first.update(np.zeros((0, 5, 5)), np.zeros((0, 5, 5)))
    for masks, maps in batches[1:]:
        second.update(masks, buffer := maps.copy())
        buffer[:] = 0
    pickled = pickle.dumps(second)
    assert b"gpuauc._" not in pickled
    first.merge(pickle.loads(pickled))
    masks, maps = ([image.astype(float) for batch in batches for image in batch[i]] for i in (0, 1))
    assert_close(first.aupro(max_fpr=0.2), by_definition(masks, maps, 0.2))
    assert first.nbytes == sum(maps.nbytes + 8 * masks.sum() for masks, maps in batches)
    first.reset()
    assert first.nbytes == 0


@pytest.mark.usefixtures("any_block_size")
def test_most_normal_pixels_have_the_lowest_possible_score(device):
    masks, maps = images(7, dtype="uint16")
    maps = np.where(masks, maps + 1, (maps > 110) * maps * (maps % 2) + (maps < 60))
    assert_close(aupro(masks, maps, max_fpr=1, device=device), by_definition(masks, maps, 1))
    with pytest.raises(ValueError, match="maps is NaN"):
        aupro(masks, np.where(maps == 0, -np.nan, maps), device=device)
