"""Sets of level names, for comparison with the JSON of `lymphplanner risk`."""


def make_level_names(left="", right="", midline=""):
    return {*(f"L-{n}" for n in left.split()), *(f"R-{n}" for n in right.split()), *midline.split()}


def get_level_names(result, name="guideline"):
    return set(result["combinations"][name]["levels"])
