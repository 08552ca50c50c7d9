"""What the guard knows of a language besides its words. To add a language, add a line to LANGUAGES.

Any language that `wordfreq` lists will do. Only the code and the alphabet are needed.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields

from plugat.errors import InputError

LATIN = "abcdefghijklmnopqrstuvwxyz"

# In these tables each entry is a way to write a letter, "=", and the letters that it can be, likeliest first.
_LATIN_DISGUISES = (
    r"0=o 1=il 2=zr 3=e 4=a 5=s 6=gb 7=tl 8=b 9=g @=a $=s !=il |=li +=t (=c <=c [=c {=c #=h ^=a &=e "
    r"/\=a /-\=a |3=b |)=d [)=d |==f |-|=h ]-[=h }{=h |<=k "
    r"|{=k |_=l |\/|=m /\/\=m |v|=m |\|=n /\/=n ()=o []=o "
    r"|>=p |2=r |_|=u (_)=u \/=v \/\/=w \^/=w ><=x )(=x `/=y ph=f rn=m vv=w v=u z=s"
)
_CYRILLIC_DISGUISES = (
    "a=а b=бвь c=с d=д e=её g=гд h=нх i=и k=к l=л m=мт n=пн o=о p=рп r=гр s=с t=т u=иу v=в w=ш x=х y=у z=з "
    "0=о 3=зе 4=ч 6=б 9=я @=а $=с }{=х )(=х }|{=ж >|<=ж b|=ы bi=ы /\\=л α=а ο=о ρ=р χ=х κ=к π=п τ=т і=и "
    "ї=й є=е"
)


@dataclass(frozen=True)
class Language:
    """Each field but the last is a list with spaces between its entries, so that languages can be merged."""

    code: str
    letters: str
    digits: str = ""  # the names of 0 to 9, in that order
    clitics: str = ""  # what an apostrophe joins to a word
    dots: str = ""  # "dot", as it is said in an address
    code_cues: str = ""  # words that announce a product code
    offensive: str = ""  # a plain word is never respelt into one of these. "*" stands for any ending.
    disguises: str = _LATIN_DISGUISES
    capital_nouns: bool = False  # nouns take a capital, and are compounded freely


_PACKS = (
    Language(
        "en",
        LATIN,
        digits="zero one two three four five six seven eight nine",
        clitics="s t d m ll re ve",
        dots="dot",
        code_cues="sku ref reference part no model code serial id item order booking flight batch ticket",
        offensive="anal anus arse arsehole* ass asses asshole* aryan* bastard* bitch* blowjob* bollock* "
        "boob* chink* clit* cock cocks cocksuck* coon coons crap* cum cunt* dago* dick dicks "
        "dickhead* dildo* douche* dyke* fag fags faggot* fuck* gook* hoe hoes homo homos honkey* "
        "honky jap japs jizz* kike* motherfuck* nazi* negro* nigga* nigger* paki pakis pedo* "
        "penis* piss* porn* prick pricks pussy pussies rape raped rapes rapist* retard retards "
        "retarded shemale* shit* bullshit* skank* slut* spic spics tit tits titties trannie* "
        "tranny twat* wank* wetback* whore* wog wogs",
    ),
    Language(
        "es",
        LATIN + "áéíñóúü",
        digits="cero uno dos tres cuatro cinco seis siete ocho nueve",
        dots="punto",
        code_cues="ref referencia modelo código serie pedido vuelo",
        offensive="cabrón cabron* cojon* coño culo* follar* gilipolla* joder maric* mierda* nazi* pendej* "
        "polla* puta* puto* sudaca* verga* zorra*",
    ),
    Language(
        "de",
        LATIN + "äöüß",
        digits="null eins zwei drei vier fünf sechs sieben acht neun",
        dots="punkt",
        code_cues="nr nummer modell code artikel bestellung flug",
        offensive="arsch* fick* fotze* hure* kanake* nazi* neger* nutte* scheiß* scheiss* schlampe* "
        "schwuchtel* spast* wichser*",
        capital_nouns=True,
    ),
    Language(
        "fr",
        LATIN + "àâæçéèêëîïôœùûü",
        digits="zéro un deux trois quatre cinq six sept huit neuf",
        clitics="l d j m n s t c qu jusqu lorsqu puisqu",
        dots="point",
        code_cues="réf référence modèle code série commande vol",
        offensive="bite bites bougnoule* con cons connard* connasse* couille* cul encul* merde* nazi* nègre* "
        "niqu* pédé pédés pute* putain* salaud* salope* youpin*",
    ),
    Language(
        "pt",
        LATIN + "àáâãçéêíóôõú",
        digits="zero um dois três quatro cinco seis sete oito nove",
        clitics="d",
        dots="ponto",
        code_cues="ref referência modelo código série pedido voo",
        offensive="bicha* boceta* buceta* caralho* cu foda* foder* merda* nazi* porra* puta* puto* traveco* "
        "vadia* viado*",
    ),
    Language(
        "ru",
        "абвгдеёжзийклмнопрстуфхцчшщъыьэюя",
        digits="ноль один два три четыре пять шесть семь восемь девять",
        dots="точка",
        code_cues="артикул модель код номер заказ рейс",
        offensive="бля бляд* блят* говн* еба* ебл* ебу* жид жиды жоп* мудак* нахуй пидор* пизд* похуй сука "
        "суки уеб* хохл* хуе* хуй* хуя* чурк* шлюх*",
        disguises=_CYRILLIC_DISGUISES,
    ),
)
LANGUAGES = {language.code: language for language in _PACKS}


def chosen(codes: Iterable[str]) -> tuple[str, ...]:
    """The languages that a user named, in any letter case, once each and in order."""
    names = sorted({code.strip().lower() for code in codes})
    if unknown := [name for name in names if name not in LANGUAGES]:
        raise InputError(f"There is no language {unknown[0][:40]!r}. Choose from: {', '.join(LANGUAGES)}.")
    return tuple(names)


def merged(codes: Iterable[str]) -> Language:
    """One pack for traffic in all these languages."""
    packs = [LANGUAGES[code] for code in codes]
    lists = {
        field.name: " ".join(dict.fromkeys(getattr(pack, field.name) for pack in packs))
        for field in fields(Language)
        if field.type is str
    }
    return Language(**lists, capital_nouns=any(pack.capital_nouns for pack in packs))
