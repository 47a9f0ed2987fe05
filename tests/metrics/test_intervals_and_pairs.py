"""The bootstrap's coverage, and the paired test."""

import math

import numpy as np
import pytest
from perf import coverage as simulation

from refeval.metrics.measurement import mean, ratio
from refeval.metrics.statistics import PairedTests, Terms, compare, format_p, intervals, mean_interval
from support.scoring import per_sample, split_of

ACCURACY = 0.75  # the mean of Beta(1.5, 0.5)


def clustered(generator, image_count):
    """1 to 12 expressions an image, and a chance of a hit that differs widely between images."""
    images = np.repeat(np.arange(image_count), generator.integers(1, 13, image_count))
    chances = generator.beta(1.5, 0.5, image_count)[images]
    return images, chances


def coverage(image_count, trials, *, by_image=True):
    """How often the interval covers the truth: of an accuracy, and of a ratio of sums such as cIoU."""
    generator, covered = np.random.default_rng(0), []
    for trial in range(trials):
        images, chances = clustered(generator, image_count)
        hits = generator.random(len(images)) < chances
        unions = generator.uniform(1, 10, image_count)[images]
        metrics = [mean("accuracy", hits), ratio("cIoU", hits * unions, unions)]
        rows = np.arange(len(images))
        found = intervals(metrics, rows, images if by_image else rows, trial)
        covered.append([low <= ACCURACY <= high for low, high in found])
    return np.mean(covered, axis=0)


@pytest.mark.parametrize("image_count", [30, 80])
def test_the_interval_covers_the_truth_and_is_not_much_too_wide(image_count):
    assert coverage(image_count, 1000) == pytest.approx([0.96, 0.96], abs=0.02)


def test_the_simulation_would_catch_resampling_expressions():
    assert coverage(30, 200, by_image=False).max() < 0.85


def test_an_interval_follows_the_seed_and_not_the_order():
    images, chances = clustered(np.random.default_rng(1), 25)
    metrics, rows = [mean("IoU", chances)], np.arange(len(images))
    assert intervals(metrics, rows, images, 0) == intervals(metrics, rows[::-1], images[::-1], 0)
    assert intervals(metrics, rows, images, 0) != intervals(metrics, rows, images, 1)


def test_one_image_gives_no_interval():
    assert intervals([mean("IoU", [0.1, 0.9, 0.5], [True, True, False])], [0, 1, 2], [7, 7, 8], 0) == [None]


def test_ten_hits_in_ten_are_no_certainty():
    metrics = [mean("ACC", [1] * 10), mean("ACC", [0] * 10), mean("change", [0] * 10, is_share=False)]
    found = intervals(metrics, range(10), range(10), 0)
    assert np.array(found[:2]) == pytest.approx(np.array([(0.6915, 1), (0, 0.3085)]), abs=1e-4)
    assert found[2] is None


@pytest.mark.parametrize("image_count", [2, 3, 4])
def test_a_few_images_give_no_interval_however_many_their_samples(image_count):
    images = np.arange(200) % image_count
    values = np.random.default_rng(0).random(200)
    assert intervals([mean("IoU", values)], range(200), images, 0) == [None]
    few, many = terms_of(values, images), terms_of(values, range(200))
    assert mean_interval([few, many], 0) is None
    assert compare([few], [terms_of(values / 2, images)], 0).interval is None


@pytest.mark.parametrize("case", simulation.CASES)
def test_every_interval_that_is_shown_holds_on_few_images(case):
    assert simulation.coverage(case, 10, 100) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("image_count", [5, 30])
@pytest.mark.parametrize("case", simulation.CASES)
def test_every_interval_that_is_shown_holds(case, image_count):
    covered = simulation.coverage(case, image_count, 400)
    assert covered is None if (case, image_count) == ("CIDEr", 5) else covered >= 0.9


def terms_of(values, images):
    return Terms(mean("", values).terms, list(map(str, images)))


def test_splits_that_share_their_images_share_their_uncertainty():
    images, chances = clustered(np.random.default_rng(2), 40)
    split, elsewhere = terms_of(chances, images), terms_of(chances, images + 100)
    assert mean_interval([split, split], 0) == mean_interval([split], 0)
    assert np.ptp(mean_interval([split, elsewhere], 0)) < 0.85 * np.ptp(mean_interval([split], 0))


def test_a_table_s_tests_give_an_average_the_interval_that_it_has_alone():
    images, chances = clustered(np.random.default_rng(2), 40)
    whole = [terms_of(chances, images), terms_of(chances / 2, images + 25)]
    part = [split.take(range(100)) for split in whole]
    tests = PairedTests([whole, part], 3)
    assert tests.interval(0) == mean_interval(whole, 3) is not None
    assert tests.interval(1) is None  # alone, its images would get other weights


def test_equally_good_models_are_told_apart_at_most_6_times_in_100():
    generator, alarms = np.random.default_rng(3), 0
    for trial in range(400):
        images, chances = clustered(generator, 30)
        other_chances = generator.beta(1.5, 0.5, 30)[images]
        first, second = (generator.random(len(images)) < odds for odds in (chances, other_chances))
        alarms += (
            compare([terms_of(first, images)], [terms_of(second, images)], trial).verdict != "not significant"
        )
    assert 0 < alarms / 400 <= 0.06


def test_real_models_are_told_apart_and_a_copy_is_not(shared):
    data = shared / "data/refcoco"

    def real(model):
        path = data / f"answers/{model}.refcoco_testA.jsonl"
        results = per_sample(split_of("refcoco", data / "annotations", "testA"), path).values()
        kept = [result for result in results if result.outcome != "missing"]
        return [Terms(np.array([result.headline for result in kept]), [result.image for result in kept])]

    qwen = real("qwen2.5-vl-7b")
    apart, same = compare(qwen, real("llava-1.5-7b"), 0), compare(qwen, qwen, 0)
    assert (apart.samples, apart.difference) == (1975, pytest.approx((1796 - 966) / 1975))
    assert apart.p_value < 0.002
    assert 0.38 < apart.interval[0] < apart.difference < apart.interval[1] < 0.46
    assert (same.verdict, same.p_value) == ("not significant", 1)
    assert -0.01 < same.interval[0] < 0 < same.interval[1] < 0.01


@pytest.mark.parametrize(("count", "is_significant"), [(2, False), (5, False), (7, True)])
def test_too_few_images_to_tell_models_apart_is_no_tie(count, is_significant):
    images = list(map(str, range(count)))
    right, wrong = (Terms(np.array([[hit, 1.0]] * count), images) for hit in (1, 0))
    test = compare([right], [wrong], 0)
    assert (test.p_value < 0.05, test.verdict == "not significant") == (is_significant, False)
    assert compare([right], [right], 0).verdict == "not significant"
    assert test.verdict == ("different" if is_significant else "untested")
    assert test.p_value == (1 if count < 5 else pytest.approx(2 / 2**count, abs=0.015))


def checkpoints(generator, rates, image_count):
    """Best first, as a leaderboard has them."""
    images, _ = clustered(generator, image_count)
    chances = (generator.beta(4 * rate, 4 * (1 - rate), image_count)[images] for rate in rates)
    hits = sorted((generator.random(len(images)) < chance for chance in chances), key=sum, reverse=True)
    return [[terms_of(values, images)] for values in hits]


def test_of_many_equally_good_models_none_is_called_behind():
    generator, corrected, uncorrected = np.random.default_rng(4), 0, 0
    for trial in range(60):
        models = checkpoints(generator, [0.7] * 12, 40)
        corrected += any(lead.verdict == "behind" for lead in PairedTests(models, trial).leads())
        uncorrected += compare(models[0], models[-1], trial).verdict != "not significant"
    assert corrected <= 6
    assert uncorrected >= 15


def test_a_worse_model_is_behind_among_many():
    leads = PairedTests(checkpoints(np.random.default_rng(5), [0.8] * 10 + [0.5], 100), 0).leads()
    assert [lead.verdict for lead in leads] == ["leader", *["not significant"] * 9, "behind"]


def test_with_two_models_the_lead_is_the_paired_test():
    models = checkpoints(np.random.default_rng(6), [0.8, 0.7], 50)
    assert PairedTests(models, 0).leads()[1].p_value == compare(*models, 0).p_value


def test_more_models_need_more_images_for_a_test():
    models = checkpoints(np.random.default_rng(7), np.linspace(0.6, 0.8, 8), 8)
    assert {lead.verdict for lead in PairedTests(models, 0).leads()[1:]} == {"untested"}


@pytest.mark.parametrize("case", simulation.PAIRS)
def test_a_difference_has_one_answer_and_it_holds(case):
    unequal, equal = (simulation.verdicts(case, 30, 100, are_equal=same) for same in (False, True))
    assert unequal.contradictions == equal.contradictions == 0
    assert min(unequal.covered, equal.covered) >= 0.9


@pytest.mark.parametrize(("won", "lost"), [(7, 0), (4, 0), (15, 5), (14, 7), (30, 20)])
def test_with_a_sample_an_image_p_is_mcnemars(won, lost):
    first, second = ([hit] * won + [1 - hit] * lost + [1] * 200 for hit in (1, 0))
    exact = 2 * sum(math.comb(won + lost, k) for k in range(lost + 1)) / 2 ** (won + lost)
    pair = [[terms_of(hits, range(len(hits)))] for hits in (first, second)]
    test, swapped = compare(*pair, 0), compare(*pair[::-1], 0)
    assert test.p_value == swapped.p_value == pytest.approx(exact, rel=0.3, abs=0.005)
    assert swapped.interval == (-test.interval[1], -test.interval[0])


def test_seeds_that_disagree_make_a_lead_doubtful():
    images = range(2000)

    def mean_of(*rates):
        seeds = tuple(terms_of(np.arange(2000) < 2000 * rate, images) for rate in rates)
        return [seeds[0]._replace(terms=np.mean([seed.terms for seed in seeds], axis=0), seeds=seeds)]

    base = [terms_of(np.arange(2000) < 1400, images)]
    close, apart = compare(mean_of(0.749, 0.75, 0.751), base, 0), compare(mean_of(0.68, 0.75, 0.82), base, 0)
    assert close.difference == pytest.approx(0.05) == apart.difference
    assert (close.verdict, apart.verdict) == ("different", "not significant")


def test_a_clear_lead_is_found_among_two_hundred_models():
    models = checkpoints(np.random.default_rng(8), [0.8] * 199 + [0.4], 100)
    assert PairedTests(models, 0).leads()[-1].verdict == "behind"


def test_a_p_value_is_never_rounded_across_the_threshold():
    assert list(map(format_p, [0.0005, 0.04998, 0.05, 0.0504])) == ["< 0.001", "0.049", "0.050", "0.050"]
