"""The labeler's constants. `scripts/labeler/tune.py` finds them."""

from typing import NamedTuple, TypeAlias

import jax

Number: TypeAlias = float | jax.Array


class Constants(NamedTuple):
    """One set of positive numbers for every task.

    Attributes:
        penalty: The first guess's ridge penalty.
        word_weight: The variance of a word's coefficient there, relative to an axis's.
        vote_weight: How much a voted row counts there, relative to a trusted one.
        ridge_slope, name_slope: The prior means of the weights of the regression's scores and
            of the descriptions' scores.
        name_spread: The prior standard deviation of the descriptions' weight.
        logit_slope: The weight of a teacher's standardised logits.
        logistic_classes: With this many classes, the logistic regression is half of the guess.
        gain: Multiplies the refined scores.
        anchoring, anchoring_rows: The odds of the guess against the discriminant are
            `anchoring + anchoring_rows / rows a class`.
        sharpness: Multiplies the logits that assign rows to the discriminant's class means.
        shrinkage: The odds of a spherical covariance against the measured one.
        vote_power, final_vote_power: Multiply the votes' log-likelihood, for the discriminant and
            for the head.
        confusion_rows: The rows a class that a source's prior confusions count as.
        even_share: The pool's estimated shares are mixed with equal ones, at these odds.
        share_power: Multiplies the log shares. Below 1, it favours rare classes.
        sample_odds, even_sample_odds: The prior odds that labels with unequal or with equal counts
            are a random sample of the pool.
        sample_slope: How fast those odds fall as the labeled rows' mean leaves the pool's.
        count_smoothing: What is added to each class's count of labels.
        balancing: How far the logits are shifted towards the shares of a random sample.
        stray_distance: How many standard deviations a stray lies from the known classes.
        stray_errors, unnamed_stray_errors: The standard errors from which an excess of distant
            rows is believed, with a none class and without one.
        least_none_share: The share that a none class gets even without such an excess.
        head_penalty: The head's ridge penalty.
        least_class_weight: The least weight of a class in the head, as a share of the mean weight.
    """

    penalty: Number = 0.5
    word_weight: Number = 1.0
    vote_weight: Number = 0.3
    ridge_slope: Number = 0.3
    name_slope: Number = 0.5
    name_spread: Number = 2.0
    logit_slope: Number = 2.0
    logistic_classes: Number = 10.0
    gain: Number = 3.0
    anchoring: Number = 0.2
    anchoring_rows: Number = 20.0
    sharpness: Number = 3.0
    shrinkage: Number = 1.5
    vote_power: Number = 0.7
    final_vote_power: Number = 0.3
    confusion_rows: Number = 10.0
    even_share: Number = 0.15
    share_power: Number = 0.8
    sample_odds: Number = 10.0
    even_sample_odds: Number = 0.3
    sample_slope: Number = 2.0
    count_smoothing: Number = 5.0
    balancing: Number = 0.5
    stray_distance: Number = 3.0
    stray_errors: Number = 1.0
    unnamed_stray_errors: Number = 3.0
    least_none_share: Number = 0.02
    head_penalty: Number = 0.1
    least_class_weight: Number = 0.2
