"""The kinds of trojan. A new one is a file here, and an entry in `KINDS`."""

from idadv.trojans.kinds.blend import BlendSettings
from idadv.trojans.kinds.issba import IssbaSettings
from idadv.trojans.kinds.natural import NaturalSettings
from idadv.trojans.kinds.patch import PatchSettings
from idadv.trojans.kinds.scene import LightingSettings, ViewpointSettings
from idadv.trojans.kinds.style import StyleSettings
from idadv.trojans.trigger import TrojanSettings

KINDS: dict[str, type[TrojanSettings]] = {
    "patch": PatchSettings,
    "style": StyleSettings,
    "natural": NaturalSettings,
    "blend": BlendSettings,
    "issba": IssbaSettings,
    "viewpoint": ViewpointSettings,
    "lighting": LightingSettings,
}
