"""The classes of ShapeNetCore, v1 and v2."""

# The first name is idadv's; the others are what releases and papers also call the class.
_NAMES = {
    "02691156": "airplane aeroplane plane",
    "02747177": "trash_bin ashcan trash_can trashcan",
    "02773838": "bag",
    "02801938": "basket",
    "02808440": "bathtub",
    "02818832": "bed",
    "02828884": "bench",
    "02834778": "bicycle",
    "02843684": "birdhouse",
    "02858304": "boat",
    "02871439": "bookshelf",
    "02876657": "bottle",
    "02880940": "bowl",
    "02924116": "bus",
    "02933112": "cabinet",
    "02942699": "camera",
    "02946921": "can tin_can",
    "02954340": "cap",
    "02958343": "car",
    "02992529": "cellphone cellular_telephone",
    "03001627": "chair",
    "03046257": "clock",
    "03085013": "keyboard computer_keyboard",
    "03207941": "dishwasher",
    "03211117": "display monitor",
    "03261776": "earphone",
    "03325088": "faucet",
    "03337140": "file_cabinet file",
    "03467517": "guitar",
    "03513137": "helmet",
    "03593526": "jar",
    "03624134": "knife",
    "03636649": "lamp",
    "03642806": "laptop",
    "03691459": "loudspeaker speaker",
    "03710193": "mailbox",
    "03759954": "microphone",
    "03761084": "microwave microwaves",
    "03790512": "motorcycle motorbike",
    "03797390": "mug",
    "03928116": "piano",
    "03938244": "pillow",
    "03948459": "pistol",
    "03991062": "flowerpot pot",
    "04004475": "printer",
    "04074963": "remote remote_control",
    "04090263": "rifle",
    "04099429": "rocket",
    "04225987": "skateboard",
    "04256520": "sofa couch",
    "04330267": "stove",
    "04379243": "table",
    "04401088": "telephone",
    "04460130": "tower",
    "04468005": "train",
    "04530566": "watercraft vessel",
    "04554684": "washer",
}
SYNSETS = {synset: names.split()[0] for synset, names in _NAMES.items()}
_SPELLINGS = {
    spelling: SYNSETS[synset] for synset, names in _NAMES.items() for spelling in (synset, f"n{synset}", *names.split())
}


def shapenet_name(word: str) -> str | None:
    """idadv's name for a ShapeNet class, given its synset id or any of its names."""
    return _SPELLINGS.get(word.casefold().replace(" ", "_").replace("-", "_"))
