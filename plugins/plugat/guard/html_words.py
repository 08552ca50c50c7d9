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
    align alink bgcolor border cellpadding cellspacing charset class colspan content data dir equiv face
    height hidden http id lang link media name rel role rowspan size style target type valign vlink width
    xmlns
""")
_PROPERTIES = _set("""
    adjust background bottom box break caret collapse color decoration direction display family flex float
    font indent layout left letter line list margin max min mode nbsp opacity orphans outline overflow padding
    page position radius right shadow sizing space spacing stroke text top transform variant vertical
    visibility webkit weight widows word wrap
""")
_VALUES = _set("""
    8859 1252 absolute after ascii auto baseline black blank block blue bold both capitalize caps center cite
    css dashed device dotted fixed gray green grey important inherit initial inline iso italic justify large
    lowercase ltr medium middle navy nofollow none noopener noreferrer normal nowrap orange pre presentation
    purple red relative rgb rgba rtl scale screen silver small solid transparent underline uppercase utf
    viewport white windows windowtext
""")
_FONTS = _set("""
    aptos arial blink calibri cambria courier garamond georgia grande helvetica lato lucida math menlo
    monospace ms neue new open roboto roman sans segoe serif tahoma times trebuchet ui verdana
""")
# Of doctypes, namespaces and selectors, and of the classes that mail programs and templates add.
_BOILERPLATE = _set("""
    1999 2004 apple attr body com container converted default div dtd element en fareast filtered footer gb
    generator gmail header html hyperlink img interchange language li mac main microsoft moz mso newline o
    office omml org p plain prefix proof public quote rec s schemas section signature smartmail span table td
    to tr transitional urn us v m vml w wrapper www x xhtml
""")
FORMATTING = _ATTRIBUTES | _PROPERTIES | _VALUES | _FONTS | _BOILERPLATE
