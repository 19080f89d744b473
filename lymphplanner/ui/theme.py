"""The colour palette and the style sheet."""

from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

CANVAS = "#000000"
BASE = "#14171b"
PANEL = "#1d2127"
RAISED = "#2a3038"
LINE = "#3a424d"
TEXT = "#e4e8ee"
MUTED = "#9aa5b3"
DISABLED = "#5f6975"
ACCENT = "#5aa9f0"
SELECTED = "#24507a"
WARNING = "#f0b84a"
DANGER = "#ff7468"
GOOD = "#63cf9a"

_FONT_PX = 12
_STYLE = f"""
QToolTip {{ background: {RAISED}; color: {TEXT}; border: 1px solid {LINE}; padding: 4px; }}
QMainWindow::separator, QSplitter::handle {{ background: {BASE}; }}
QToolBar {{ background: {PANEL}; border: 0; padding: 2px 6px; spacing: 2px; }}
QToolBar#top {{ border-bottom: 1px solid {BASE}; }}
QToolBar::separator {{ background: {LINE}; width: 1px; margin: 5px 4px; }}
QStatusBar {{ border-top: 1px solid {BASE}; color: {MUTED}; }}
QStatusBar::item {{ border: 0; }}
QMenu {{ background: {RAISED}; border: 1px solid {LINE}; padding: 3px; }}
QMenu::item {{ padding: 4px 18px 4px 10px; }}
QMenu::item:selected {{ background: {SELECTED}; }}
QMenu::item:disabled {{ color: {DISABLED}; }}
QMenu::separator {{ background: {LINE}; height: 1px; margin: 3px 0; }}
QToolButton {{ border: 1px solid transparent; border-radius: 4px; padding: 3px; }}
QToolButton:hover {{ background: {RAISED}; }}
QToolButton:checked {{ background: {SELECTED}; border-color: {ACCENT}; }}
QToolButton::menu-indicator {{ image: none; }}
QPushButton {{
    background: {RAISED}; border: 1px solid {LINE}; border-radius: 4px; padding: 4px 12px;
}}
QPushButton:hover, QPushButton:focus {{ border-color: {MUTED}; }}
QPushButton:checked {{ background: {SELECTED}; border-color: {ACCENT}; }}
QPushButton[kind="primary"] {{
    background: {ACCENT}; border-color: {ACCENT}; color: {BASE}; font-weight: bold;
}}
QPushButton[kind="choice"] {{ padding: 3px 5px; }}
QPushButton[kind="chip"] {{ padding: 2px 0; font-size: {_FONT_PX - 1}px; }}
QPushButton[kind="chip"]:!checked {{ background: {BASE}; color: {MUTED}; }}
QPushButton[kind="chip"]:checked {{ color: {TEXT}; }}
QPushButton[kind="link"] {{ background: none; border: 0; color: {ACCENT}; padding: 1px 3px; }}
QPushButton[kind="link"]:hover, QPushButton[kind="link"]:focus {{ color: {TEXT}; }}
QPushButton:disabled {{ background: {PANEL}; border-color: {RAISED}; color: {DISABLED}; }}
QPushButton:checked:disabled {{ background: {SELECTED}; color: {TEXT}; }}
QLabel[kind="title"] {{ font-size: {_FONT_PX + 10}px; }}
QLabel[kind="heading"] {{ font-weight: bold; font-size: {_FONT_PX + 1}px; }}
QLabel[kind="strong"] {{ font-weight: bold; }}
QLabel[kind="levels"] {{ font-size: {_FONT_PX - 1}px; }}
QLabel[kind="muted"] {{ color: {MUTED}; }}
QLabel[kind="small"] {{ color: {MUTED}; font-size: {_FONT_PX - 1}px; }}
QLabel[kind="warning"] {{ color: {WARNING}; }}
QLabel[kind="danger"] {{ color: {DANGER}; }}
QFrame[kind="step"] {{ border: 0; border-bottom: 1px solid {BASE}; }}
QFrame[kind="notice"] {{ background: {RAISED}; border: 0; border-left: 3px solid {WARNING}; }}
QFrame[kind="news"] {{ background: {RAISED}; border: 0; border-left: 3px solid {ACCENT}; }}
QTreeView, QListView, QTableView, QTextBrowser {{ border: 0; }}
QTreeView::item:selected, QListView::item:selected {{ background: {SELECTED}; color: {TEXT}; }}
QHeaderView::section {{ background: {PANEL}; color: {MUTED}; border: 0; padding: 3px; }}
QProgressBar {{ background: {RAISED}; border: 0; border-radius: 3px; max-height: 6px; }}
QProgressBar::chunk {{ background: {ACCENT}; border-radius: 3px; }}
QScrollBar {{ background: none; width: 9px; height: 9px; }}
QScrollBar::handle {{ background: {LINE}; border-radius: 4px; min-height: 24px; min-width: 24px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QCheckBox::indicator:unchecked, QTreeView::indicator:unchecked {{
    background: {BASE}; border: 1px solid {DISABLED}; border-radius: 2px;
}}
"""


def apply_theme(application: QApplication) -> None:
    role = QPalette.ColorRole
    colours = {
        PANEL: (role.Window, role.AlternateBase, role.Button),
        BASE: (role.Base,),
        RAISED: (role.ToolTipBase,),
        TEXT: (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText),
        MUTED: (role.PlaceholderText,),
        SELECTED: (role.Highlight,),
        ACCENT: (role.Link, role.LinkVisited),
    }
    palette = QPalette(QColor(RAISED), QColor(PANEL))
    for colour, roles in colours.items():
        for colour_role in roles:
            palette.setColor(colour_role, QColor(colour))
    for colour_role in colours[TEXT]:
        palette.setColor(QPalette.ColorGroup.Disabled, colour_role, QColor(DISABLED))
    font = application.font()
    font.setPixelSize(_FONT_PX)
    application.setStyle("Fusion")
    application.setPalette(palette)
    application.setFont(font)
    application.setStyleSheet(_STYLE)


def apply_opacity(colour: QColor | str, opacity: float) -> QColor:
    result = QColor(colour)
    result.setAlphaF(opacity)
    return result
