; The per-user installer. windows_package.py defines PACKAGE_DIRECTORY, SETUP, VERSION, OPTIONS,
; PYTHON_DLL and MAX_DIRECTORY_LENGTH. Settings, autosaves, the inbox and cases are never touched.
Target amd64-unicode
RequestExecutionLevel user
ManifestDPIAware true
SetCompressor zlib
AllowSkipFiles off

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinVer.nsh

!define KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\LymphPlanner"
!define MENU "$SMPROGRAMS\LymphPlanner"
; Exit codes of a silent run, as in docs/install.md.
!define NOT_WRITTEN 2
!define RUNNING 3
!define INVALID_DIRECTORY 4
!define OLD_WINDOWS 5

Name "LymphPlanner"
OutFile "${SETUP}"
BrandingText "LymphPlanner ${VERSION}"
InstallDir "$LOCALAPPDATA\Programs\LymphPlanner"
InstallDirRegKey HKCU "${KEY}" InstallLocation

!define MUI_ICON "${PACKAGE_DIRECTORY}/icon.ico"
!define MUI_UNICON "${PACKAGE_DIRECTORY}/icon.ico"
!define MUI_FINISHPAGE_RUN
!define MUI_FINISHPAGE_RUN_FUNCTION Start
!define MUI_DIRECTORYPAGE_TEXT_TOP "LymphPlanner is installed for you alone. It needs no \
    administrator and no network."
!define MUI_UNCONFIRMPAGE_TEXT_TOP "Your cases, settings, models and inbox are kept."
!define MUI_PAGE_CUSTOMFUNCTION_LEAVE CheckDirectory
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

!macro AbortWithError code text
    MessageBox MB_OK|MB_ICONSTOP "${text}" /SD IDOK
    SetErrorLevel ${code}
    Abort
!macroend

!macro AbortIfLoaded library
    ; Windows does not let a loaded library be opened for writing.
    ${If} ${FileExists} "$INSTDIR\python\${library}"
        ClearErrors
        FileOpen $0 "$INSTDIR\python\${library}" a
        ${If} ${Errors}
            !insertmacro AbortWithError ${RUNNING} "Close LymphPlanner first. If it is closed, you may \
                not have the right to change $INSTDIR."
        ${EndIf}
        FileClose $0
    ${EndIf}
!macroend

!macro AbortIfRunning
    !insertmacro AbortIfLoaded ${PYTHON_DLL}
    !insertmacro AbortIfLoaded python311.dll ; The interpreter of release 0.1.0.
!macroend

!macro RemoveProgram
    ; By name, so that a user's files beside them stay.
    RMDir /r "$INSTDIR\python"
    RMDir /r "$INSTDIR\manual"
    RMDir /r "$INSTDIR\licences"
    Delete "$INSTDIR\lymphplanner.exe"
    Delete "$INSTDIR\icon.ico"
    Delete "$INSTDIR\version.txt"
!macroend

Function .onInit
    ${IfNot} ${AtLeastWin10}
        !insertmacro AbortWithError ${OLD_WINDOWS} "LymphPlanner needs Windows 10 or later."
    ${EndIf}
FunctionEnd

Function CheckDirectory
    StrLen $0 $INSTDIR
    ${If} $0 > ${MAX_DIRECTORY_LENGTH}
        !insertmacro AbortWithError ${INVALID_DIRECTORY} "Choose a folder whose path has at most \
            ${MAX_DIRECTORY_LENGTH} characters."
    ${EndIf}
    ; What an uninstall would remove must not be somebody else's.
    ${IfNot} ${FileExists} "$INSTDIR\uninstall-lymphplanner.exe"
        ${If} ${FileExists} "$INSTDIR\python"
        ${OrIf} ${FileExists} "$INSTDIR\manual"
        ${OrIf} ${FileExists} "$INSTDIR\licences"
        ${OrIf} ${FileExists} "$INSTDIR\icon.ico"
        ${OrIf} ${FileExists} "$INSTDIR\version.txt"
            !insertmacro AbortWithError ${INVALID_DIRECTORY} "$INSTDIR holds files that would be replaced. \
                Choose an empty folder."
        ${EndIf}
    ${EndIf}
    !insertmacro AbortIfRunning
FunctionEnd

Function Start
    ExecShell "" "${MENU}\LymphPlanner.lnk"
FunctionEnd

Section
    Call CheckDirectory
    SetErrorLevel ${NOT_WRITTEN}
    SetOutPath $INSTDIR
    ; First, so that an install that was cut short can be repeated or removed.
    ClearErrors
    WriteUninstaller "$INSTDIR\uninstall-lymphplanner.exe"
    ${If} ${Errors}
        !insertmacro AbortWithError ${NOT_WRITTEN} "Cannot write to $INSTDIR."
    ${EndIf}
    !insertmacro RemoveProgram
    File /r "${PACKAGE_DIRECTORY}/*"

    CreateDirectory "${MENU}"
    CreateShortcut "${MENU}\LymphPlanner.lnk" "$INSTDIR\python\pythonw.exe" \
        "${OPTIONS} -m lymphplanner" "$INSTDIR\icon.ico"
    CreateShortcut "${MENU}\LymphPlanner manual.lnk" "$INSTDIR\manual\index.html"

    WriteRegStr HKCU "${KEY}" DisplayName "LymphPlanner"
    WriteRegStr HKCU "${KEY}" DisplayVersion "${VERSION}"
    WriteRegStr HKCU "${KEY}" DisplayIcon "$INSTDIR\icon.ico"
    WriteRegStr HKCU "${KEY}" InstallLocation $INSTDIR
    WriteRegStr HKCU "${KEY}" UninstallString '"$INSTDIR\uninstall-lymphplanner.exe"'
    WriteRegStr HKCU "${KEY}" QuietUninstallString '"$INSTDIR\uninstall-lymphplanner.exe" /S'
    WriteRegDWORD HKCU "${KEY}" NoModify 1
    WriteRegDWORD HKCU "${KEY}" NoRepair 1
    SectionGetSize 0 $0
    WriteRegDWORD HKCU "${KEY}" EstimatedSize $0
    SetErrorLevel 0
SectionEnd

Section Uninstall
    ; A copy of the uninstaller in another folder must remove nothing there.
    ${IfNot} ${FileExists} "$INSTDIR\python\Lib\site-packages\lymphplanner"
    ${AndIfNot} ${FileExists} "$INSTDIR\lymphplanner.exe"
        !insertmacro AbortWithError ${INVALID_DIRECTORY} "LymphPlanner is not installed in $INSTDIR."
    ${EndIf}
    !insertmacro AbortIfRunning
    !insertmacro RemoveProgram
    Delete "$INSTDIR\uninstall-lymphplanner.exe"
    RMDir $INSTDIR

    ; The menu and the list of apps may by now belong to an install in another folder.
    ReadRegStr $0 HKCU "${KEY}" InstallLocation
    ${If} $0 == $INSTDIR
        Delete "${MENU}\LymphPlanner.lnk"
        Delete "${MENU}\LymphPlanner manual.lnk"
        RMDir "${MENU}"
        DeleteRegKey HKCU "${KEY}"
    ${EndIf}
SectionEnd
