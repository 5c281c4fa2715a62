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

    penalty: Number = 0.299
    word_weight: Number = 1.05
    vote_weight: Number = 0.244
    ridge_slope: Number = 0.349
    name_slope: Number = 2.45
    name_spread: Number = 2.8
    logit_slope: Number = 0.715
    logistic_classes: Number = 28.9
    gain: Number = 1.93
    anchoring: Number = 0.215
    anchoring_rows: Number = 9.8
    sharpness: Number = 2.64
    shrinkage: Number = 1.6
    vote_power: Number = 0.0686
    confusion_rows: Number = 6.97
    even_share: Number = 0.243
    share_power: Number = 0.638
    sample_odds: Number = 7.23
    even_sample_odds: Number = 0.316
    sample_slope: Number = 3.54
    count_smoothing: Number = 19.7
    balancing: Number = 0.392
    stray_distance: Number = 3.84
    stray_errors: Number = 1.79
    least_none_share: Number = 0.0867
    head_penalty: Number = 0.0501
    least_class_weight: Number = 0.177
