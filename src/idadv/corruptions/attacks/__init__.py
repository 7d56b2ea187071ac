"""Every attack, by name. A new one is a file here and an entry below, which also gets it tested."""

from idadv.corruptions.attack import Attack
from idadv.corruptions.attacks.blur import Blur
from idadv.corruptions.attacks.edge import Edge
from idadv.corruptions.attacks.elastic import Elastic
from idadv.corruptions.attacks.fbm import Fbm
from idadv.corruptions.attacks.fog import Fog
from idadv.corruptions.attacks.gabor import Gabor
from idadv.corruptions.attacks.glitch import Glitch
from idadv.corruptions.attacks.hsv import Hsv
from idadv.corruptions.attacks.jpeg import Jpeg
from idadv.corruptions.attacks.kaleidoscope import Kaleidoscope
from idadv.corruptions.attacks.klotski import Klotski
from idadv.corruptions.attacks.mix import Mix
from idadv.corruptions.attacks.pgd import Fgsm, Pgd
from idadv.corruptions.attacks.pixel import Pixel
from idadv.corruptions.attacks.polkadot import Polkadot
from idadv.corruptions.attacks.prison import Prison
from idadv.corruptions.attacks.snow import Snow
from idadv.corruptions.attacks.texture import Texture
from idadv.corruptions.attacks.whirlpool import Whirlpool
from idadv.corruptions.attacks.wood import Wood

# UA2 is the mean accuracy under these, so no defence may be tuned on them.
CORE: dict[str, type[Attack]] = {
    "jpeg": Jpeg,
    "elastic": Elastic,
    "wood": Wood,
    "glitch": Glitch,
    "kaleidoscope": Kaleidoscope,
    "pixel": Pixel,
    "snow": Snow,
    "gabor": Gabor,
}
EXTRA: dict[str, type[Attack]] = {
    "edge": Edge,
    "texture": Texture,
    "fbm": Fbm,
    "fog": Fog,
    "hsv": Hsv,
    "klotski": Klotski,
    "mix": Mix,
    "polkadot": Polkadot,
    "prison": Prison,
    "blur": Blur,
    "whirlpool": Whirlpool,
}
ATTACKS: dict[str, type[Attack]] = CORE | EXTRA | {"pgd": Pgd, "fgsm": Fgsm}
