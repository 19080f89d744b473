"""Conversion of PET values to body-weight SUV, by the rules of QIBA and of the IBSI."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from lymphplanner.dicom.elements import TAGS
from lymphplanner.dicom.frame_attributes import FrameAttributes
from lymphplanner.errors import InputError

_DAY_S = 86_400
_MAX_UPTAKE_HALF_LIVES = 6
_PHILIPS_SUV_FACTOR, _PHILIPS_ACTIVITY_FACTOR = 0x70531000, 0x70531009
_DECAY_DATETIME_TAGS = {"GE": 0x0009100D, "SIEMENS": 0x00711022}
_UNITS_BY_CODE = {
    "BQ/ML": ("BQML", ""),
    "G/ML{SUVBW}": ("GML", "BW"),
    "G/ML{SUVLBM}": ("GML", "LBM"),
    "G/ML{SUVLBM(JAMES128)}": ("GML", "LBMJAMES128"),
    "G/ML{SUVLBM(JANMA)}": ("GML", "LBMJANMA"),
    "G/ML{SUVIBW}": ("GML", "IBW"),
    "CM2/ML{SUVBSA}": ("CM2ML", "BSA"),
}
"""Units and SUVType for each UCUM code of an enhanced image."""


class SuvError(InputError):
    """SUV cannot be computed. The message names the attribute at fault."""

    def __init__(self, keyword: str, fault: str) -> None:
        group, element = divmod(TAGS[keyword], 0x10000)
        super().__init__(f"SUV cannot be computed: {keyword} ({group:04X},{element:04X}) {fault}.")


def compute_suv_factors(frames: Sequence[FrameAttributes]) -> list[float]:
    """Return the factor from each frame's rescaled values to SUVbw. Raises `SuvError`."""
    starts = (frame.get_datetime("AcquisitionDate", "AcquisitionTime") for frame in frames)
    first_start = min(filter(None, starts), default=None)
    return [_compute_factor(frame, first_start) for frame in frames]


def get_units(frame: FrameAttributes) -> tuple[str, str]:
    """Return the defined terms of Units and SUVType that describe the values of `frame`."""
    for item in frame.get_value("MeasurementUnitsCodeSequence") or ():
        if frame.is_enhanced and (code := str(item.get("CodeValue")).upper()) in _UNITS_BY_CODE:
            return _UNITS_BY_CODE[code]
    return frame.get_text("Units") or frame.get_text("RescaleType"), frame.get_text("SUVType")


def _compute_factor(frame: FrameAttributes, first_start: datetime | None) -> float:
    if frame.is_enhanced and frame.get_text("AttenuationCorrected") == "NO":
        raise SuvError("AttenuationCorrected", "is NO")
    if not frame.is_enhanced and "ATTN" not in frame.get_text("CorrectedImage"):
        raise SuvError("CorrectedImage", "lacks ATTN, the attenuation correction")
    _get_positive_number(frame, "RescaleSlope")
    units, suv_type = get_units(frame)
    if units == "GML":
        if suv_type in ("", "BW"):
            return 1.0
        return _get_weight_kg(frame) / _compute_reference_mass_kg(frame, suv_type)
    if units == "CM2ML":
        weight_kg = _get_weight_kg(frame)
        du_bois_area_cm2 = 71.84 * math.pow(weight_kg, 0.425) * _get_height_cm(frame) ** 0.725
        return float(1000 * weight_kg / du_bois_area_cm2)
    activity_factor = 1.0
    if units == "CNTS":
        is_philips = "PHILIPS" in frame.get_text("Manufacturer")
        suv_factor, activity_factor = (
            (frame.get_number(tag) or 0.0) * is_philips
            for tag in (_PHILIPS_SUV_FACTOR, _PHILIPS_ACTIVITY_FACTOR)
        )
        if suv_factor > 0:
            return suv_factor
        if activity_factor <= 0:
            raise SuvError("Units", "is CNTS, without Philips's (7053,1000) or (7053,1009)")
    elif units != "BQML":
        raise SuvError("Units", f"is {units or 'missing'}, which has no known calibration")
    return activity_factor * 1000 * _get_weight_kg(frame) / _compute_dose_bq(frame, first_start)


def _get_positive_number(frame: FrameAttributes, keyword: str) -> float:
    number = frame.get_number(keyword)
    if number is None or number <= 0:
        raise SuvError(keyword, "is missing" if number is None else f"is {number:g}")
    return number


def _get_weight_kg(frame: FrameAttributes) -> float:
    weight = _get_positive_number(frame, "PatientWeight")
    return weight / 1000 if weight >= 1000 else weight  # Some consoles store grams.


def _get_height_cm(frame: FrameAttributes) -> float:
    size = _get_positive_number(frame, "PatientSize")
    return size if size > 3 else 100 * size  # Some consoles store centimetres.


def _compute_reference_mass_kg(frame: FrameAttributes, suv_type: str) -> float:
    """Return the lean or ideal mass of `suv_type`; for PatientSex O, the mean of both sexes."""
    weight_kg, height_cm = _get_weight_kg(frame), _get_height_cm(frame)
    ratio, bmi = (weight_kg / height_cm) ** 2, weight_kg / (height_cm / 100) ** 2
    formulas = {
        "LBM": (1.10 * weight_kg - 120 * ratio, 1.07 * weight_kg - 148 * ratio),
        "LBMJAMES128": (1.10 * weight_kg - 128 * ratio, 1.07 * weight_kg - 148 * ratio),
        "LBMJANMA": (9270 * weight_kg / (6680 + 216 * bmi), 9270 * weight_kg / (8780 + 244 * bmi)),
        "IBW": (48 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
    }
    if suv_type not in formulas:
        raise SuvError("SUVType", f"is {suv_type}, which does not fit Units=GML")
    (male_kg, female_kg), sex = formulas[suv_type], frame.get_text("PatientSex")
    mass_kg = {"M": male_kg, "F": female_kg, "O": (male_kg + female_kg) / 2}.get(sex)
    if mass_kg is None:
        raise SuvError("PatientSex", f"is {sex or 'missing'}; SUVType={suv_type} needs M, F or O")
    if mass_kg <= 0:
        raise SuvError("PatientSize", f"and PatientWeight give a {suv_type} of {mass_kg:.0f} kg")
    return mass_kg


def _compute_dose_bq(frame: FrameAttributes, first_start: datetime | None) -> float:
    """Return the injected activity, decayed to the time that the frame's values refer to."""
    dose = _get_positive_number(frame, "RadionuclideTotalDose")
    dose_bq = dose * 1e6 if dose < 1e4 else dose  # Enhanced images, and some others, store MBq.
    if frame.get_text("DecayCorrection") == "ADMIN":
        return dose_bq
    half_life_s = _get_positive_number(frame, "RadionuclideHalfLife")
    reference_time = _find_reference_time(frame, first_start, half_life_s)
    return dose_bq * math.exp2(-_compute_uptake_s(frame, reference_time, half_life_s) / half_life_s)


def _find_reference_time(
    frame: FrameAttributes, first_start: datetime | None, half_life_s: float
) -> datetime:
    """Return the time at which the patient had the activity that `frame` stores."""
    if frame.is_enhanced and frame.get_text("DecayCorrected"):
        is_corrected = frame.get_text("DecayCorrected") == "YES"
        keyword = "DecayCorrectionDateTime" if is_corrected else "FrameReferenceDateTime"
        if (reference_time := frame.get_datetime(keyword)) is None:
            raise SuvError(keyword, "is missing")
        return reference_time
    correction = frame.get_text("DecayCorrection")
    if correction == "NONE":
        return _get_frame_start(frame) + _compute_mean_activity_delay(frame, half_life_s)
    if correction != "START":
        raise SuvError("DecayCorrection", f"is {correction or 'missing'}")
    if not frame.is_enhanced and "DECY" not in frame.get_text("CorrectedImage"):
        raise SuvError("CorrectedImage", "lacks DECY, although DecayCorrection is START")
    return _find_scan_start(frame, first_start, half_life_s)


def _find_scan_start(
    frame: FrameAttributes, first_start: datetime | None, half_life_s: float
) -> datetime:
    """SeriesTime is not trusted alone: post-processing and anonymisers overwrite it."""
    manufacturer = frame.get_text("Manufacturer")
    vendor = next((name for name in _DECAY_DATETIME_TAGS if manufacturer.startswith(name)), None)
    if vendor and (private_time := frame.get_datetime(_DECAY_DATETIME_TAGS[vendor])):
        return private_time
    start, series_time = _get_frame_start(frame), frame.get_datetime("SeriesDate", "SeriesTime")
    if series_time and first_start and abs(series_time - first_start) <= timedelta(seconds=1):
        return series_time
    offset_ms = frame.get_number("FrameReferenceTime")
    if offset_ms is None or not 0 <= offset_ms < 1000 * _DAY_S:
        if series_time and first_start and series_time < first_start:
            return series_time
        raise SuvError("FrameReferenceTime", "is not valid, and SeriesTime is not the scan's start")
    # GE measures FrameReferenceTime to the frame's start; the others, to its mean activity.
    delay = timedelta() if vendor == "GE" else _compute_mean_activity_delay(frame, half_life_s)
    return start + delay - timedelta(milliseconds=offset_ms)


def _get_frame_start(frame: FrameAttributes) -> datetime:
    if (start := frame.get_datetime("AcquisitionDate", "AcquisitionTime")) is None:
        raise SuvError("AcquisitionTime", "is missing")
    return start


def _compute_mean_activity_delay(frame: FrameAttributes, half_life_s: float) -> timedelta:
    """Return the time from the frame's start at which the activity equals its mean."""
    decay_rate = math.log(2) / half_life_s
    exponent = decay_rate * _get_positive_number(frame, "ActualFrameDuration") / 1000
    return timedelta(seconds=math.log(exponent / -math.expm1(-exponent)) / decay_rate)


def _compute_uptake_s(
    frame: FrameAttributes, reference_time: datetime, half_life_s: float
) -> float:
    """Return the time from the injection to `reference_time`.

    Anonymisers shift dates inconsistently. If the dates give no plausible result, the times of day
    are used, provided that the half-life rules out an uptake of more than a day.
    """
    keyword, max_uptake_s = "RadiopharmaceuticalStartDateTime", _MAX_UPTAKE_HALF_LIVES * half_life_s
    if injection := frame.get_datetime(keyword):
        uptake_s = _subtract_times_s(reference_time, injection)
        if 0 <= uptake_s <= max_uptake_s:
            return uptake_s
    if max_uptake_s > _DAY_S:
        fault = "does not fit the scan's date" if injection else "is missing"
        raise SuvError(
            keyword, f"{fault}, and this radionuclide may have been injected days before"
        )
    if injection is None:
        keyword = "RadiopharmaceuticalStartTime"
        if (injection := frame.get_datetime("SeriesDate", keyword)) is None:
            raise SuvError(keyword, "is missing")
    uptake_s = _subtract_times_s(reference_time, injection) % _DAY_S
    if uptake_s > max_uptake_s:
        raise SuvError(keyword, f"gives an implausible uptake time of {uptake_s / 3600:.1f} hours")
    return uptake_s


def _subtract_times_s(later: datetime, earlier: datetime) -> float:
    """UTC offsets count only if both times have one."""
    if not (later.tzinfo and earlier.tzinfo):
        later, earlier = later.replace(tzinfo=None), earlier.replace(tzinfo=None)
    return (later - earlier).total_seconds()
