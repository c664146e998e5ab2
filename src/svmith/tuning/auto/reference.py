"""The numpydoc entries that AutoSVC and AutoSVR share."""

_SHARED = """

    X may be an array, a sparse matrix or a data frame with numbers, text, dates and missing values.
    The estimator learns a scale for each column, chooses a kernel and its parameters on held-out
    rows, states the score to expect, and fits one SVM on all rows.

    Parameters
    ----------
    max_time : float, default=None
        Seconds for the whole of `fit`, compilation aside. With None the work is bounded by a
        count of operations, so that equal seeds give equal models.
    max_centers : int, default=None
        Return a small model with at most this many centers, and state what that costs.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is {score}. A callable sees only held-out predictions.
    cv : int, splitter or iterable of (train, test), default=None
        The folds of `cv_score_`, each of which gets a search of its own. None takes as many of
        five folds as give a precise score, and one search for all. A splitter must respect
        `groups` and `times`.
    kernel : {{"auto", "laplacian", "matern", "rbf", "linear", "precomputed"}} or callable
        The default, "auto", tries the first four. A callable gets the encoded rows.
    scale : {{"auto", "learned", "standard", "symmetric", "unit", "meanabs", "none"}}
        The scaling of the columns. The default, "auto", learns it for the Laplacian and Matern
        kernels, and chooses among the plain ones for the others. A plain one, or a fixed `gamma`,
        leaves `kernel="auto"` with the RBF and linear kernels.
    C, gamma : float, default=None
        As in `{exact}`, on the scaled columns. None searches.
    loss : {{"auto", "{loss}", "squared_{loss}"}}, default="auto"
        "auto" starts from the squared loss if scales are learned and `C` is free. Otherwise it
        takes the plain loss, as `{exact}` does.
    denoise : "auto" or bool, default="auto"
        Whether to leave out {noise}. "auto" does so if that scores better.
    independent : bool, default=False
        Promise that new rows will relate to these as they relate to each other, so that copies,
        repeated ids and neighbors in time need not be kept apart in the score.{parameters}
    roles : dict, default=None
        Overrules the role of some columns: 'number', 'category', 'date', 'date:FORMAT', 'id',
        'text' or 'ignore'.
    missing : list or dict, default=None
        Values that stand for a missing one, as in `read_table`. A list holds for y too.
    check : bool, default=True
        Look for faults in the data, for `findings_`.
    random_state : int or RandomState, default=None
        Seeds the folds and samples. None is a fixed seed.
    n_jobs : int, default=None
        Threads; None uses all usable cores. Without `max_time` it never changes the model.

    Attributes
    ----------
    best_params_ : dict
        The chosen `scale`, `kernel`, `C`, `gamma` (None if the kernel has none), `loss`,
        `denoise`, {keys}. They can be passed to a new estimator.
    cv_score_ : float
        The score on held-out rows, which had no part in the scales, the models or the choices
        that answered them. NaN if no rows can be held out.
    cv_error_ : float
        Its standard error. NaN if the held-out rows share one group or time.
    baseline_score_ : float
        The score, on the same rows, of always predicting {baseline}.
    scoring_ : str
        The name of the score.
    validation_ : str
        Which rows were held out, in words.
    relatives_ : dict or None
        If related rows were found and kept apart: their `kind` ("group", "time", "copies" or
        "near copies"), the `column` that relates them, and the `score` of a random split.
    held_out_ : dict of arrays
        Up to 5,000 held-out rows: `rows` (their numbers in X), `actual`, `predicted`, `weights`
        and, for classes, `probabilities`.
    column_weights_ : ndarray of shape (n_features,)
        Each column's learned weight. It is 1 under a plain scaling, and 0 for a column that is
        set aside. None for a precomputed kernel or a function.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the variation of the decision function; they sum to 1. None for a
        precomputed kernel or a function.{attributes}
    top_words_ : list of dict
        For each text `column` in use and each class `label`, the common `words` that count most.
        The labels of a regression are "lower" and "higher".
    trials_ : list of dict
        Every setting tried: the keys of `best_params_` but `class_weight`, then `epsilon`,
        `balance` (1 for balanced class weights), `texts` (the text columns used), `rows` (the most
        that it trained on) and `score`. The best of these scores is optimistic.
    scaling_scores_ : dict
        The best of those scores for each scaling, on the first sample.
    findings_ : list of dict
        What `svmith check` finds in the data, less the faults that this estimator handles.
    notes_ : list of str
        What else a user should know about this fit, in plain words.
    background_ : {{ndarray, sparse matrix}} of shape (32, n_encoded_features)
        The training rows that `explain` compares with, as `plan_.transform` gives them.
    plan_ : Preprocessor
        The fitted preprocessing.
    best_estimator_ : {exact}, Sparse{exact} or Linear{exact}
        The model, on the rows that `plan_.transform` gives.
    n_centers_ : int
        Its number of support vectors or centers, which is 0 for a Linear{exact}.
    exact_ : dict or None
        With a small model, the exact one that it was compared with: its held-out `score`, its
        `centers`, and the `rows` that it was fitted on.
    n_rows_ : int
        The rows of X that have a target and a positive weight.
    n_features_in_, feature_names_in_{classes}
        As in scikit-learn.
    """

CLASSIFIER = "A classifier that prepares, checks, tunes and calibrates itself." + _SHARED.format(
    score="accuracy",
    exact="SVC",
    loss="hinge",
    noise="the rows that lie among other classes",
    parameters="""
    class_weight : "auto", "balanced", dict or None, default="auto"
        Given weights count in training and multiply the probabilities in `predict`. They never
        enter `predict_proba`. "auto" trains with balanced weights only to avoid a null solution.
    positive : label, default=None
        The one of two classes that `threshold` and scores such as "f1" refer to. None takes 1,
        true or yes, and otherwise the rarer class.
    threshold : float, default=None
        The probability from which the positive class is predicted. None suits it to `scoring`.""",
    keys="and `class_weight`",
    baseline="the largest class, or `positive_` if better",
    attributes="""
    positive_, threshold_
        The positive class and the threshold in use. None with more than two classes.""",
    classes=", classes_",
)

REGRESSOR = "A regressor that prepares, checks and tunes itself." + _SHARED.format(
    score="R squared",
    exact="SVR",
    loss="epsilon_insensitive",
    noise="the few rows whose targets lie far from all others",
    parameters="""
    epsilon : float, default=None
        As in `SVR`, in the units of the target after its transform. None suits it to the errors.
    target_transform : {"auto", "log", "clip", "none"}, default="auto"
        "log" fits the logarithm of a target that is never negative. "clip" fits the target itself,
        and raises negative predictions to 0. "auto" tries both if the target is long-tailed, the
        scales are learned, and neither `C` nor `epsilon` is fixed.""",
    keys="`epsilon` and `target_transform`",
    baseline="the mean",
    attributes="""
    intervals_ : Intervals
        What `predict_interval` uses. Absent if no rows could be held out.""",
    classes="",
)
