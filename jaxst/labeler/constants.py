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
        vote_power: Times the number of classes, this multiplies the votes' log-likelihood, up to 1.
        confusion_rows: The rows a class that a source's prior confusions count as.
        even_share: The pool's estimated shares are mixed with equal ones, at these odds.
        share_power: Multiplies the log shares. Below 1, it favours rare classes.
        sample_odds, even_sample_odds: The prior odds that labels with unequal or with equal counts
            are a random sample of the pool.
        sample_slope: How fast those odds fall as the labeled rows' mean leaves the pool's.
        count_smoothing: What is added to each class's count of labels.
        balancing: How far the logits are shifted towards the shares of a random sample.
        stray_distance: How many standard deviations a stray lies from the known classes.
        stray_errors: The standard errors from which a none class gets an excess of distant rows.
        least_none_share: The share of a none class that has neither examples nor such an excess.
        head_penalty: The head's ridge penalty.
        least_class_weight: The least weight of a class in the head, as a share of the mean weight.
    """

    penalty: Number = 0.764
    word_weight: Number = 2.12
    vote_weight: Number = 0.103
    ridge_slope: Number = 0.29
    name_slope: Number = 0.307
    name_spread: Number = 2.67
    logit_slope: Number = 2.45
    logistic_classes: Number = 22.3
    gain: Number = 2.74
    anchoring: Number = 0.307
    anchoring_rows: Number = 12.4
    sharpness: Number = 2.92
    shrinkage: Number = 1.62
    vote_power: Number = 0.0544
    confusion_rows: Number = 4.07
    even_share: Number = 0.277
    share_power: Number = 0.657
    sample_odds: Number = 5.47
    even_sample_odds: Number = 0.439
    sample_slope: Number = 2.38
    count_smoothing: Number = 16.7
    balancing: Number = 0.418
    stray_distance: Number = 2.4
    stray_errors: Number = 1.31
    least_none_share: Number = 0.0674
    head_penalty: Number = 0.0357
    least_class_weight: Number = 0.67
