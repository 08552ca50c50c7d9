"""The words of HTML and CSS that the guard knows. They say how a text looks, and cannot carry a message."""


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


TABLE_PARTS = _set("table caption colgroup col thead tbody tfoot tr th td")
BLOCKS = TABLE_PARTS | _set("""
    address article aside blockquote br center dd details div dl dt figcaption figure footer form h1 h2 h3 h4
    h5 h6 header hr li main nav ol p pre section summary ul
""")
NEVER_SHOWN = _set("script style template title")
WITHOUT_CONTENT = _set("br col hr img input link meta wbr")
OFTEN_UNCLOSED = _set("br hr li p wbr")
ELEMENTS = (BLOCKS | NEVER_SHOWN | WITHOUT_CONTENT) | _set("""
    a abbr b bdi bdo big body button cite code del em font head html i iframe ins kbd label mark nobr noscript
    o:p q s samp small span strike strong sub sup time tt u var
""")
TEXT_ATTRIBUTES = _set("alt aria-label href placeholder src title value")  # read whole, whatever they say

_ATTRIBUTES = _set("""
    align bgcolor border cellpadding cellspacing charset class colspan content dir equiv face height hidden
    http id lang media name rel role rowspan size style target type valign width xmlns
""")
_PROPERTIES = _set("""
    background bottom box collapse color decoration direction display family flex float font indent left
    letter line margin max min opacity overflow padding position radius right shadow space spacing text top
    transform vertical visibility weight wrap
""")
_VALUES = _set("""
    absolute auto black blank block blue bold center cite css device gray green grey important inherit initial
    inline italic justify ltr medium middle nofollow none noopener noreferrer normal nowrap pre presentation
    red relative rgb rgba rtl scale screen solid transparent underline utf viewport white
""")
_FONTS = _set(
    "aptos arial calibri courier georgia helvetica monospace neue roboto sans segoe serif ui verdana"
)
# Of doctypes, of selectors, and of the classes that mail programs add.
_BOILERPLATE = _set("""
    1999 attr body div dtd en gmail html img mso msonormal org p public quote signature span table td tr
    transitional w3 w3c www xhtml xhtml1
""")
FORMATTING = _ATTRIBUTES | _PROPERTIES | _VALUES | _FONTS | _BOILERPLATE
