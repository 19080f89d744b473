"""Timings of commands, from interpreter start to exit."""

import os
import socket
from pathlib import Path

from benchmarks.common import run_command
from benchmarks.everything.inputs import NODE_LPS

PATIENT = "--site tonsil --t-stage 2 --side right --positive R-II"


def measure_command(meter, feature, line):
    wall_s, cpu_s, peak_mb = run_command(*line.split())
    meter.report_measurement(feature, cpu_s if meter.cpu else wall_s, peak_mb)


def measure_start(meter):
    measure_command(meter, "Risks and combinations", f"risk {PATIENT}")
    measure_command(
        meter, "Staging score of one patient", "nss --site corpus --t-stage 2 --examined 11"
    )
    measure_command(meter, "List the networks", "model list")
    measure_command(meter, "Write the demo patient", "demo --write demo")
    measure_command(meter, "Self-test", "selftest -o record")
    measure_command(meter, "Fit a two-sided model to 287 patients", "fit oropharynx.csv -o model")


def measure_ct(meter):
    measure_command(meter, "List the series", "inspect ct")
    measure_command(meter, "CT to a structure set of levels", "segment ct -o levels.dcm")
    measure_command(
        meter, "CT to targets and report", f"plan ct {PATIENT} --structures old.dcm -o plan"
    )
    _measure_send(meter)


def _measure_send(meter):
    from lymphplanner.dicom.receiver import StorageScp
    from lymphplanner.settings import Receiver, Settings

    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    settings = Path("settings.toml").resolve()
    peer = f'name = "Inbox"\nae_title = "INBOX"\nhost = "{host}"\nport = {port}\n'
    settings.write_text(f"version = 1\n[[peers]]\n{peer}")
    os.environ["LYMPHPLANNER_SETTINGS"] = str(settings)
    server = StorageScp(Receiver(host, port, (Settings.ae_title,)), "INBOX", Path("inbox"))
    server.start_server()
    try:
        measure_command(meter, "Send the CT to an inbox, on loopback", "send ct")
    finally:
        server.stop_server()


def measure_patient(meter):
    case = "--site tonsil --t-stage 2 --side gtv --positive gtv --structures RS.dcm"
    Path("audit.csv").write_text(
        "patient,ct,structures,dose,site,t-stage,side,positive\n"
        + "".join(f"{name},ct,RS.dcm,RD.dcm,tonsil,2,gtv,gtv\n" for name in "AB")
    )
    for feature, line in {
        "CT and GTVs to targets and report": f"plan ct {case} -o plan",
        "Review with a dose": f"review ct {case} --dose RD.dcm -o review",
        "Rigid registration": "register ct rescan -o rigid",
        "Deformable registration": "register ct rescan --deformable -o deformable",
        "Replan": "replan plan/plan.lymphcase rescan -o replan",
        "Audit two patients": "audit audit.csv -o audit",
    }.items():
        measure_command(meter, feature, line)


def measure_contours(meter):
    measure_command(meter, "Evaluate the network", "evaluate dataset -o evaluation")
    measure_command(
        meter, "Fine-tune for 10 steps", "train dataset -o network --steps 10 --hold-out 0"
    )


def measure_cohort(meter):
    measure_command(meter, "Cross-validate, with plots", "validate cohort.csv -o check")
    measure_command(meter, "Fit a one-sided model, with plots", "fit cohort.csv -o model")


def measure_node(meter):
    at = ",".join(map(str, NODE_LPS))
    measure_command(meter, "Outline a node", f"nodes outline arterial --at {at} -o outline.nii.gz")
    measure_command(meter, "Measure it", "nodes measure arterial mask.nii.gz --no-levels")
    measure_command(meter, "1,409 features", "nodes features arterial mask.nii.gz -o features.csv")
    line = "nodes score arterial mask.nii.gz --venous venous --model classifier"
    measure_command(meter, "Register two phases and score", line)


def measure_classifier(meter):
    measure_command(
        meter, "Train all models, cross-validated", "nodes train nodes.csv -o classifier"
    )
    measure_command(meter, "Score the table", "nodes score nodes.csv --model classifier")


def measure_staging(meter):
    measure_command(meter, "Fit the staging score", "nss fit registry.csv")
