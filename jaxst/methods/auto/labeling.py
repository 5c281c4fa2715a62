"""The first pseudo-labels. Each kind of warm start has its own labeler."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from jaxst.methods.auto import guard, held_out, ordering
from jaxst.methods.auto.guessing import guesser
from jaxst.methods.auto.held_out import UNKNOWN
from jaxst.methods.auto.prior import estimate_prior
from jaxst.methods.auto.refinement import UNKNOWN_LABEL, Rules, refine
from jaxst.methods.auto.scaling import normalised, without_class_bias
from jaxst.methods.auto.view import View
from jaxst.methods.records import VoteFindings


class Labeling(NamedTuple):
    """Pseudo-labels, and the evidence of how good they are.

    Attributes:
      targets: [pool, classes], the pool's probabilities.
      prior: [classes], the shares that were given or estimated.
      held_out: as in `Findings`, with zeros for the rows that could not be held out.
      start_accuracy, accuracy: on held-out rows, of the warm start and of the pseudo-labels.
      is_far: [pool], a mask of the rows that are far from every class, if they were looked for.
      votes: as in `Findings`.
    """

    targets: np.ndarray
    prior: np.ndarray
    held_out: np.ndarray
    start_accuracy: np.float32 = UNKNOWN
    accuracy: np.float32 = UNKNOWN
    is_far: np.ndarray | None = None
    votes: VoteFindings | None = None


def from_probe(view: View, rules: Rules, probe_c: float, blend: bool) -> Labeling:
    """Labels the pool under an encoder that has not seen the labels, so all of it can be validated.

    With `blend`, the pseudo-labels give way to the warm start as far as they lose to it.
    """
    labels, labeled = view.labels, view.labeled
    targets, prior, refined = _cross_validated(view, rules)
    alone = held_out.of_probe(view.embeddings[:labeled], labels, probe_c)
    weights = held_out.row_weights(labels, view.is_picked, prior)
    scored = alone.sum(axis=1) > 0
    if blend and weights[scored].any():
        before, after = (p[scored].argmax(axis=1) == labels[scored] for p in (alone, refined))
        trust = guard.trust(before, after, weights[scored])
        start = softmax(view.logits[labeled:], axis=1)
        targets, refined = start + trust * (targets - start), alone + trust * (refined - alone)
    both = np.stack([alone, refined]) * scored[:, None]
    at_start, accuracy = (held_out.accuracy(found, labels, weights) for found in both)
    return Labeling(targets, prior, both, at_start, accuracy)


def from_fine_tuned(view: View, rules: Rules, linear_head: bool) -> Labeling:
    """The model knows the labels, so only the warm start's folds can say how good it is."""
    labels, both = view.labels, _no_held_out(view)
    refits = linear_head and len(np.unique(labels)) == view.classes

    def label(seen: View, shown: np.ndarray) -> np.ndarray:
        space, guess = seen.space(rules.k), seen.logits
        if refits:  # Unlike the model, this fit favours no class.
            guess = guesser(space, labels, None, rules.smoothing)(shown).scores
        return refine(space, guess, np.where(shown, labels, UNKNOWN_LABEL), rules)

    accuracies = UNKNOWN, UNKNOWN
    if folds := view.folds:
        truth, alone = labels[folds.held_out], held_out.of_folds(folds)
        if not rules.is_given and len(np.unique(truth)) == view.classes:
            pool_mean = view.logits[view.labeled :].mean(axis=0)
            rules = rules._replace(prior=estimate_prior(folds.held_out_logits, truth, pool_mean))
        weights = held_out.row_weights(labels, view.is_picked, rules.prior)
        accuracies = (held_out.accuracy(alone, labels, weights),) * 2
        rules = rules._replace(accuracy=held_out.known_or_assumed(accuracies[0]))
        if refits:
            both[0] = alone
            for fold in range(len(folds.labeled.logits)):
                hidden = folds.assigned == fold
                both[1, hidden] = label(view.in_fold(fold), ~hidden)[: view.labeled][hidden]
            accuracies = accuracies[0], held_out.accuracy(both[1], labels, weights)
    targets = label(view, np.ones(len(labels), bool))[view.labeled :]
    return Labeling(targets, rules.prior, both, *accuracies)


def from_teacher(view: View, rules: Rules, linear_head: bool) -> Labeling:
    """Without labels, the teacher's predictions are the only evidence of the classes' shares."""
    guess = view.logits if view.hints is None else view.logits + view.hints
    # Two classes may share one statement, whose two logits are already set against each other.
    if not linear_head and view.classes > 2:
        guess = without_class_bias(guess)
    if not rules.is_given:
        # The teacher's shares hold its bias too, so their square roots are used. These count from
        # the first step, or a rare class would take over a cluster of the common one.
        rules = rules._replace(prior=normalised(np.sqrt(_shares(guess))), in_every_step=True)
    targets = refine(view.space(rules.k), guess, view.labels, rules)
    return Labeling(
        targets, rules.prior if rules.is_given else _shares(targets), _no_held_out(view)
    )


def _cross_validated(view: View, rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels the pool, and repeats that once for each fold with the fold's labels hidden.

    Returns:
      The pool's probabilities, the prior, and each labeled row's held-out probabilities.
    """
    labels, labeled, space = view.labels, view.labeled, view.space(rules.k)
    guess = guesser(space, labels, view.tokens, rules.smoothing)
    folds = held_out.stratified_folds(labels)
    first, word_share = guess(folds >= 0)
    guesses = [guess(folds != fold).scores for fold in np.unique(folds)]
    found = np.stack([scores[:labeled] for scores in guesses])[folds, np.arange(labeled)]
    # Rows that were picked for being hard misstate both the accuracy and the shares.
    usual = ~view.is_picked
    if len(np.unique(labels[usual])) < view.classes:
        usual = np.ones(labeled, bool)
    rules = rules._replace(word_share=word_share)
    # A few rows may score at chance by bad luck, and the prior would then outweigh every text.
    if usual.sum() >= held_out.FEWEST_ROWS:
        rules = rules._replace(accuracy=float(np.mean((found.argmax(axis=1) == labels)[usual])))
    if not rules.is_given:
        prior = estimate_prior(found[usual], labels[usual], first[labeled:].mean(axis=0))
        rules = rules._replace(prior=prior)
    positions = ordering.find_scale(first[labeled:], found[usual], labels[usual])
    if positions is not None and not rules.is_given:
        # Neighbours on a scale are hard to tell apart, so their estimated shares count by half.
        rules = rules._replace(prior=normalised(rules.prior + 1 / view.classes))

    def refined(scores: np.ndarray, shown: np.ndarray) -> np.ndarray:
        beliefs = refine(space, scores, np.where(shown, labels, UNKNOWN_LABEL), rules)
        if positions is None:
            return beliefs
        return ordering.along_scale(beliefs, positions, rules.prior, rules.confidence)

    for fold, scores in enumerate(guesses):
        found[folds == fold] = refined(scores, folds != fold)[:labeled][folds == fold]
    return refined(first, folds >= 0)[labeled:], rules.prior, found


def _shares(scores: np.ndarray) -> np.ndarray:
    return normalised(np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) + 1.0)


def _no_held_out(view: View) -> np.ndarray:
    return np.zeros((2, view.labeled, view.classes), np.float32)
