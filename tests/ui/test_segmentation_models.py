from dataclasses import replace

from lymphplanner.anatomy.levels import Level
from lymphplanner.segmentation import pipeline
from lymphplanner.segmentation.bundle import WEIGHTS_FILE
from lymphplanner.settings import load_settings
from lymphplanner.ui.dialogs.segmentation_models import SegmentationModelsDialog
from tests.support import model_variants


def add_bundle(user, directory):
    user.trigger_command("Level network…")
    dialog = user.find_dialog(SegmentationModelsDialog)
    user.click_dialog_button("Add a bundle…")
    user.choose_path(directory)
    return dialog


def test_installed_bundle_is_activated_and_segments_open_case(
    user_with_ct, neck, tmp_path, monkeypatch
):
    user, bundle = (
        user_with_ct,
        model_variants.make_merged_bundle(model_variants.LNCTVSEG, name="<b>Ours</b>"),
    )
    bundle.write_files(tmp_path / "stick")
    dialog = add_bundle(user, tmp_path / "stick")
    assert "lie on the side they name" in dialog.notes.text()
    assert dialog.table.currentItem().text(0) == "<b>Ours</b>"
    assert "The bundled network sets the borders" in dialog.about.toPlainText()
    assert load_settings().network is None

    remaining_levels = {
        k: mask for k, mask in neck.segmentation.levels.items() if k != Level.parse("L-III")
    }
    monkeypatch.setattr(
        pipeline,
        "segment",
        lambda _, model, __: replace(
            neck.segmentation, levels=remaining_levels, model_info=model.model_info
        ),
    )
    user.click_dialog_button("Use this network")
    assert load_settings().network.name == "b-ours-b"
    assert user.case.state.segmentation_model == neck.segmentation.model_info
    user.click_dialog_button("Draw the levels")
    assert user.case.state.segmentation_model.sha256 == bundle.manifest.sha256
    assert user.case.structures["LN_Neck_III_L"].flags == ("L-III is from an earlier network.",)


def test_invalid_bundle_is_rejected_with_cause(scripted_user, tmp_path):
    model_variants.make_modified_bundle("Ours").write_files(tmp_path / "stick")
    (tmp_path / "stick" / WEIGHTS_FILE).write_bytes(b"cut short")
    for directory, cause in ((tmp_path / "stick", "hash"), (tmp_path, "model import")):
        dialog = add_bundle(scripted_user, directory)
        assert cause in dialog.error_label.text()
        assert dialog.table.topLevelItemCount() == 1
        scripted_user.click_dialog_button("Close")
