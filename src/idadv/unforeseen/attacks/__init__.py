"""Every attack, by name. A new one is a file here and an entry below, which also gets it tested."""

from idadv.unforeseen.attack import Attack
from idadv.unforeseen.attacks.blur import Blur
from idadv.unforeseen.attacks.edge import Edge
from idadv.unforeseen.attacks.elastic import Elastic
from idadv.unforeseen.attacks.fbm import Fbm
from idadv.unforeseen.attacks.fog import Fog
from idadv.unforeseen.attacks.gabor import Gabor
from idadv.unforeseen.attacks.glitch import Glitch
from idadv.unforeseen.attacks.hsv import Hsv
from idadv.unforeseen.attacks.jpeg import Jpeg
from idadv.unforeseen.attacks.kaleidoscope import Kaleidoscope
from idadv.unforeseen.attacks.klotski import Klotski
from idadv.unforeseen.attacks.mix import Mix
from idadv.unforeseen.attacks.pgd import Fgsm, Pgd
from idadv.unforeseen.attacks.pixel import Pixel
from idadv.unforeseen.attacks.polkadot import Polkadot
from idadv.unforeseen.attacks.prison import Prison
from idadv.unforeseen.attacks.snow import Snow
from idadv.unforeseen.attacks.texture import Texture
from idadv.unforeseen.attacks.whirlpool import Whirlpool
from idadv.unforeseen.attacks.wood import Wood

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
