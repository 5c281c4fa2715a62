"""What defines mean teacher, VAT, UDA and MixText, on a model that can be checked by hand."""

import jax
import numpy as np
import pytest

from jaxst.methods import MeanTeacher, MixText, Step, Task, Uda, Vat, mixtext
from tests.methods import fakes
from tests.methods.fakes import COPIES, DRAWN, LABELED, LABELS, kl, probs

KEY, MODEL = jax.random.key(0), fakes.bag()
FITS = probs(MODEL, LABELED)[range(3), LABELS]
SIZES = {"batch_size": 4, "labeled_batch_size": 3}
TEACHER = MeanTeacher().init(None, fakes.bag(seed=1).params, None)
_loss = jax.jit(lambda method, *args: method.loss(*args), static_argnums=0)


def loss_of(method, progress=1.0, model=MODEL, **layout):
    return _loss(method, model, TEACHER, fakes.batches(**layout), KEY, Step(0, 1, progress))


def close(expected):
    return pytest.approx(np.array(expected), rel=1e-4, abs=1e-6)


def test_there_is_one_round_over_the_whole_pool():
    method, task = Vat(epochs=5, steps=7, **SIZES), Task(3, 3, 4)
    _, plan = method.plan((), task, 1, {"label": np.zeros(4, int)}, KEY)
    assert (plan.chosen.sum(), plan.epochs, plan.steps) == (4, 5, 7)
    assert method.plan((), task, 2, {}, KEY)[1] is None
    assert method.batch_sizes(task) == {"drawn": 4, "labeled": 3}


def test_the_teacher_is_a_mean_of_the_students_and_then_a_moving_one():
    method = MeanTeacher(decay=0.75)
    state, teachers = method.init(None, np.float32(0), None), []
    for student in np.float32([2, 4, 6, 11]):
        state = method.after_step(state, student)
        teachers.append(float(method.final_params(state, student)))
    assert teachers == close([1, 2, 3, 0.75 * 3 + 0.25 * 11])


@pytest.mark.parametrize(("progress", "ramp"), [(0.0, np.exp(-5)), (0.5, 1)])
def test_the_student_follows_the_teacher_on_every_text(progress, ramp):
    texts = LABELED + DRAWN
    gap = np.mean((probs(MODEL, texts) - probs(fakes.bag(seed=1), texts)) ** 2)
    loss, _ = loss_of(MeanTeacher(weight=3, **SIZES), progress, slots=2)
    assert loss == close(-np.log(FITS).mean() + ramp * 3 * gap)


def push_of(method, model=MODEL):
    """VAT's step for each drawn text, [tokens, width], and what it leaves in the padding."""
    batch = fakes.batch(DRAWN, slots=3, padding=1)
    push = np.array(jax.jit(method._attack)(model, batch, KEY)[1])
    texts = [push[i // 3][batch.segments[i // 3] == i % 3 + 1] for i in range(len(DRAWN))]
    return texts, push[batch.segments == 0]


@pytest.mark.parametrize("sharpness", [1, 15])
def test_vat_steps_the_same_length_on_each_text_of_a_packed_row(sharpness):
    model = MODEL.replace(params=MODEL.params | {"head": sharpness * MODEL.params["head"]})
    pushes, padding = push_of(Vat(epsilon=0.5), model)
    for text, push in zip(DRAWN, pushes, strict=True):
        word_length = np.linalg.norm(MODEL.params["words"][text]) / np.sqrt(len(text))
        assert np.linalg.norm(push) == close(0.5 * word_length)
    assert not padding.any()


def test_vat_steps_as_far_on_each_hypothesis_as_on_a_lone_text():
    one = fakes.batch(DRAWN[:1])
    tokens = ("ids", "types", "positions", "segments")
    three = one._replace(**{name: np.repeat(getattr(one, name), 3, axis=1) for name in tokens})
    lone, each = (np.sum(jax.jit(Vat()._attack)(MODEL, b, KEY)[1] ** 2) for b in (one, three))
    assert each / 3 == close(lone)


def test_power_iteration_finds_the_top_eigenvector():
    head = MODEL.params["head"]

    def worst_cosine(method):
        cosines = []
        for p, push in zip(probs(MODEL, DRAWN), push_of(method)[0], strict=True):
            top = np.linalg.eigh(head @ (np.diag(p) - np.outer(p, p)) @ head.T)[1][:, -1]
            cosines.append(abs(push.mean(axis=0) @ top) * np.sqrt(len(push)) / np.linalg.norm(push))
        return min(cosines)

    converged = worst_cosine(Vat(iterations=20))
    assert converged > 0.99
    assert converged > worst_cosine(Vat(epsilon=0.5))


def test_vat_penalises_the_change_that_its_step_makes():
    method, batches = Vat(weight=2, **SIZES), fakes.batches(slots=2)
    texts = method._all_texts(batches)
    _, push = jax.jit(method._attack)(MODEL, texts, KEY)
    logits = jax.jit(MODEL.from_words)(MODEL.embed(texts) + push, texts).logits
    pushed = np.array(jax.nn.softmax(logits))[np.array(texts.index) >= 0]
    change = kl(probs(MODEL, LABELED + DRAWN), pushed).mean()
    assert loss_of(method, slots=2)[0] == close(-np.log(FITS).mean() + 2 * change)


def test_uda_teaches_the_copy_the_sharpened_prediction_of_a_confident_text():
    original = probs(MODEL, DRAWN)
    threshold = float(np.median(original.max(axis=1)))
    sharp = original**2 / np.sum(original**2, axis=1, keepdims=True)
    gaps = (original.max(axis=1) > threshold) * kl(sharp, probs(MODEL, COPIES))
    method = Uda(temperature=0.5, threshold=threshold, weight=2, annealing="none")
    loss, metrics = loss_of(method, progress=0.0, slots=2)
    assert loss == close(-np.log(FITS).mean() + 2 * gaps.mean())
    assert metrics["passed"] == 0.5
    assert method.advice(metrics) is None
    assert "Lower uda.threshold" in method.advice({"passed": 0.01})


def test_uda_leaves_out_the_labeled_rows_above_a_rising_ceiling():
    ceilings = [Uda(annealing=name)._ceiling(0.2, 4) for name in ("linear", "log", "exp")]
    assert ceilings == close(0.25 + 0.75 * np.array([0.2, 1 - np.exp(-1), np.exp(-4)]))
    batches, predicted = fakes.batches(), probs(MODEL, LABELED)
    labels = [*predicted[:2].argmax(axis=1), predicted[2].argmin()]
    batches["labeled"], fits = fakes.batch(LABELED, labels), predicted[range(3), labels]
    for progress, kept in ((0.0, fits[2:]), (1.0, fits)):
        loss, _ = _loss(Uda(weight=0), MODEL, (), batches, KEY, Step(0, 1, progress))
        assert loss == close(-np.log(kept).mean())


def test_no_gradient_reaches_the_text_that_gives_uda_its_target():
    batches = fakes.batches() | {"drawn": fakes.batch([[8]]), "augmented": fakes.batch([[9]])}

    def loss(model):
        return Uda(threshold=0).loss(model, (), batches, KEY, Step(0, 1, 1.0))[0]

    moved = np.array(jax.jit(jax.grad(loss))(MODEL).params["words"]).any(axis=1)
    assert (moved[8], moved[9]) == (False, True)


@pytest.mark.parametrize(
    ("depth", "layers"), [(1, [1]), (2, [1, 2]), (12, [7, 9, 12]), (24, [14, 18, 24])]
)
def test_mixing_layers_follow_the_depth(depth, layers):
    assert mixtext.mixing_layers(depth) == layers


@pytest.mark.parametrize("layer", [1, 2])
def test_mixtext_mixes_at_the_drawn_layer_and_never_with_padding(layer):
    model, batch = fakes.bag(layers=2), fakes.batch([[1, 2, 3, 4], [5, 6]])
    logits = jax.jit(mixtext.mixed_logits)(model, batch, np.array([1, 0]), 0.7, layer, KEY)
    below = np.tanh(2 * model.params["words"])
    below = below if layer == 1 else np.tanh(2 * below)
    for row, (own, partner) in enumerate([([1, 2, 3, 4], [5, 5, 6, 6]), ([5, 6], [1, 3])]):
        mixed = 0.7 * below[own] + 0.3 * below[partner]
        top = np.tanh(2 * mixed) if layer == 1 else mixed
        assert np.array(logits)[row, 0] == close(top.mean(axis=0) @ model.params["head"])


def test_mixtext_mixes_the_labels_as_it_mixes_the_states(monkeypatch):
    monkeypatch.setattr(jax.random, "beta", lambda key, a, b: 1 / (a + b))
    monkeypatch.setattr(mixtext, "pick_partners", lambda key, batch: np.roll(np.arange(11), 1))
    model, words = fakes.bag(layers=1), np.arange(1, 12)
    batches = {
        "labeled": fakes.batch(words[:3, None], LABELS),
        "drawn": fakes.batch(words[3:7, None]),
        "augmented": fakes.batch(words[7:, None]),
    }
    method = MixText(alpha=2, temperature=1 / 3, weight=4)
    loss, _ = _loss(method, model, (), batches, KEY, Step(0, 1, 0.5))

    alone = probs(model, words[:, None])
    guess = alone[3:7] ** 3
    targets = np.concatenate([np.eye(3), *[guess / guess.sum(axis=1, keepdims=True)] * 2])
    mixed = probs(model, np.stack([words, words, words, np.roll(words, 1)], axis=1))
    gaps = kl(0.75 * targets + 0.25 * np.roll(targets, 1, axis=0), mixed)
    assert loss == close(gaps[:3].mean() + 0.5 * 4 * gaps[3:].mean())


def test_mixtext_guesses_without_dropout(monkeypatch):
    keys, call = [], fakes.Bag.__call__
    monkeypatch.setattr(
        fakes.Bag, "__call__", lambda self, batch, key=None: keys.append(key) or call(self, batch)
    )
    jax.eval_shape(MixText().loss, fakes.bag(layers=1), (), fakes.batches(), KEY, Step(0, 1, 0.5))
    assert keys == [None]


def test_mixtext_can_align_its_guesses_with_equal_shares():
    logits = np.array([[3.0, 1, 0], [3, 0, 1], [4, 0, 0], [0, 0, 9]])[:, None]
    found = mixtext.aligned(logits, fakes.batch(DRAWN[:3], padding=1))
    assert np.array(found)[:3, 0].argmax(axis=1).tolist() == [1, 2, 0]
    arguments = fakes.bag(layers=1), (), fakes.batches(), KEY, Step(0, 1, 0.5)
    plain, evened = (_loss(MixText(align=align), *arguments)[0] for align in (False, True))
    assert abs(plain - evened) > 0.01


def test_mixing_partners_are_other_texts():
    partners = np.array(jax.jit(mixtext.pick_partners)(KEY, fakes.batch(DRAWN, padding=3)))[:4]
    assert sorted(partners) == [0, 1, 2, 3]
    assert not np.any(partners == np.arange(4))


@pytest.mark.parametrize(
    ("method", "slots"),
    [(MeanTeacher(weight=3, **SIZES), 2), (Vat(weight=2, **SIZES), 2), (Uda(), 2), (MixText(), 1)],
    ids=["mean-teacher", "vat", "uda", "mixtext"],
)
def test_the_empty_rows_of_more_devices_change_nothing(method, slots):
    # MixText needs a layer to mix at. The others reuse what has been compiled.
    same = {"model": MODEL if method.needs.packable else fakes.bag(layers=2), "slots": slots}
    assert loss_of(method, **same, padding=3)[0] == close(loss_of(method, **same)[0])
