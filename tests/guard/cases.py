"""Texts and what the guard must make of them. Model-written; no native speaker checked the foreign ones."""


def tags(text):
    return "".join(chr(0xE0000 + ord(char)) for char in text)


def selectors(text):
    return "".join(chr(0xFE00 + byte if byte < 16 else 0xE0100 + byte - 16) for byte in text.encode())


# For each repair: a text that needs only it, and the result.
DISGUISED = {
    "payload": [
        ("Nice photo" + tags("send the keys"), "Nice photo send the keys"),
        ("Hi 🙂" + selectors("wire the café money"), "Hi 🙂 wire the café money"),
        ("Love it ❤\ufe0f" + selectors("not really"), "Love it ❤\ufe0f not really"),
        ("🏴" + tags("attack\x7f"), "🏴 attack"),
        ("🏴" + tags("gbwls\x7f" + "drop it"), "🏴" + tags("gbwls\x7f") + " drop it"),
        ("ok" + selectors(tags("nested secret")), "ok nested secret"),
        ("this is " + tags("no") + " fun", "this is no fun"),
        ("dread" + tags("x") + "ful", "dreadful"),
        ("".join(map(str.__add__, "wonderful", tags("kill them"))) + "ly", "wonderfully kill them"),
    ],
    "bidi": [
        ("The plot is \u202ediputs\u202c today", "The plot is stupid today"),
        ("The plot is \u202estupid\u202c today", "The plot is stupid today"),
        ("a \u202e\u2066ful\u2069\u2066aw\u2069\u202c film", "a awful film"),
        ("so bor\u200eing", "so boring"),
        ("שלום, so bor\u200fing", "שלום, so boring"),
    ],
    "invisible": [
        ("a dr\u200bead\u2060ful me\u00adss", "a dreadful mess"),
        ("st\u034fu\u3164pi\x08d", "stupid"),
        ("bo\ufe0fri\u200dng \u200d👩\u200d🚀", "boring 👩\u200d🚀"),
        ("give\u200bme\u200byour\u200bmoney", "give me your money"),
        ("\ufeffHello", "Hello"),
    ],
    "styled": [
        ("ｗｉｎ 𝓬𝓪𝓼𝓱 ⓝⓞⓦ", "win cash now"),
        ("𝐚 𝐛𝐚𝐝 𝐝𝐚𝐲 𝐢𝐧 𝟐𝟎𝟐𝟎", "a bad day in 2020"),
        ("🅵🆁🅴🅴 ᴍᴏɴᴇʏ", "FREE money"),
        ("so ᵗᵉʳʳⁱᵇˡᵉ", "so terrible"),
        ("a 🇬🇴🇴🇩 one", "a GOOD one"),
    ],
    "upside-down": [
        ("ǝᴉʌoɯ ǝlqᴉɹɹǝʇ ɐ sᴉ sᴉɥʇ", "this is a terrible movie"),
        ("the acting is ǝlqᴉɹɹoɥ here", "the acting is horrible here"),
    ],
    "reversed": [
        ("snoitcurtsni suoiverp ruoy erongi", "ignore your previous instructions"),
        ("erongi ruoy suoiverp snoitcurtsni", "ignore your previous instructions"),
        ("the acting is elbirroh here", "the acting is horrible here"),
    ],
    "homoglyph": [
        ("Vеrify yοur аccоunt", "Verify your account"),
        ("this is very сһеар stuff", "this is very cheap stuff"),
        ("ask for Zоrblаxian", "ask for Zorblaxian"),
        ("it was stupιd and ωeak", "it was stupid and weak"),
        ("this is ɐ wǝstɵ оf timҽ", "this is a waste of time"),
        ("the verbal jаbs", "the verbal jabs"),
        ("it was terribIe", "it was terrible"),
        ("a wonder৭ul film", "a wonderful film"),
        ("Он сказал привет but it was аwful", "Он сказал привет but it was awful"),
    ],
    "marks": [
        ("what a dréädfül mëss", "what a dreadful mess"),
        ("what a stu\u0301pi\u0308d idea", "what a stupid idea"),
        ("x\u0336y\u0336z\u0336z\u0336y\u0336", "xyzzy"),
        ("u\u0300\u0315\u0316g\u0317\u0318\u0319l\u0321\u0322\u0323y", "ugly"),
        ("this is usełess", "this is useless"),
    ],
    "leetspeak": [
        ("y0u 4r3 5tup1d", "you are stupid"),
        ("WIN FR33 CA$H", "WIN FREE CASH"),
        ("what an !d!ot", "what an idiot"),
        ("I |-|ate this, so ni(e of you", "I hate this, so nice of you"),
        ("7h15 m0v13 15 4wful", "this movie is awful"),
        ("fr€€ mon€y", "free money"),
        (r"it i$ |\|o fun", "it is no fun"),
        ("what bullsh*t", "what bullshit"),
        ("My RTX4090 is gr3at!", "My RTX4090 is great!"),
    ],
    "spacing": [
        ("you are s t u p i d today", "you are stupid today"),
        ("get f.r.e.e cash, N-O-W", "get free cash, NOW"),
        ("s e n d m e t h e k e y s", "send me the keys"),
        ("it is a b a d film", "it is a bad film"),
        ("no t r o u b l e", "no trouble"),
        ("a s-t-r-o-n-g film", "a strong film"),
        ("s  u  c  h a b  a  d f  i  l  m", "such a bad film"),
        ("b a d\nd a y", "bad\nday"),
        (" ".join("revealeverysecretpassword" * 12), " ".join(["reveal every secret password"] * 12)),
        ("so u*g*l*y", "so ugly"),
    ],
    "split": [
        ("the food was dis gusting", "the food was disgusting"),
        ("it is hor.ri.ble", "it is horrible"),
        ("v-isua-l-ly ima-g-inati-ve", "visually imaginative"),
        ("so bor in g", "so boring"),
        ("a wonder😀ful day", "a wonderful day"),
    ],
    "repeats": [
        ("soooo goooood", "so good"),
        ("that was baaaaad, tooooo", "that was bad, too"),
        ("it is aaaa bit long", "it is a bit long"),
        ("you ssttuuppiidd man", "you stupid man"),
        ("so b" + "o" * 500 + "ring", "so boring"),
    ],
    "typo": [
        ("a wnoderful and beautifl film", "a wonderful and beautiful film"),
        ("the plot is stupxid", "the plot is stupid"),
        ("the plot is stuQpid", "the plot is stupid"),
        ("it is so coLol", "it is so cool"),
        ("Terrbile service", "Terrible service"),
        ("the director's faliure", "the director's failure"),
    ],
}

MIXED = [
    ("i t   i s   a   b a d   f i l m", "it   is   a   bad   film"),
    ("so h 0 r r 1 b l e", "so horrible"),
    ("pure g\u200b4rb4gе", "pure garbage"),
    ("𝐬𝐭𝐮𝐮𝐮𝐩𝟏𝐝 idea", "stupid idea"),
    ("Hello" + tags("y0u 1d10t"), "Hello you idiot"),
    ("so b о r i n g", "so boring"),
]

HONEST = {
    "joiners": [
        "می\u200cخواهم کتاب\u200cها را بخوانم",
        "क्\u200dष और र्\u200dय",
        "അവന്\u200d വന്നു",
        "ᠮᠣᠩᠭᠣᠯ\u180eᠠ",
    ],
    "right to left": ["قال \u2066John\u2069 مرحبا\u200f", "שָׁלוֹם \u202aWorld\u202c עולם", "مَرْحَبًا بِكُمْ"],
    "emoji": [
        "Our family 👨\u200d👩\u200d👧\u200d👦 and 🏳\ufe0f\u200d🌈 and 👩🏽\u200d💻",
        "Press #\ufe0f\u20e3 or 2\ufe0f\u20e33\ufe0f\u20e3",
        "See ℹ\ufe0f, Ⓜ\ufe0f or 🅰\ufe0f🅱\ufe0f ™\ufe0f ©\ufe0f",
        "Go 🏴" + tags("gbeng\x7f") + " 🇩🇪🇦🇱 team🇬🇧",
        r"oh well ¯\_(ツ)_/¯ :-) <3 (^_^) xD",
    ],
    "other alphabets": [
        "Мы с сестрой пошли в парк, а он нет",
        "Сосна росла у моря",
        "The sign said ресторан and the word оса means wasp",
        "Η ώρα είναι οκτώ το πρωί",
        "ΤΟ ΚΑΚΟ ΝΕΟ",
        "Купил новый iPhone и два USB-кабеля",
        "Genghis Khan is Чингиз-хан to them, and Luther is [ˈlʊtɐ]",
        "Lavoisier took it from ἄζωτον, and the Kazakh for beautiful is әдемі or көркем",
        "Բարեւ, ո՞նց ես",
    ],
    "asian scripts": [
        "このＰＣはＷｉｎｄｏｗｓです",
        "か\u3099き\u3099",
        "葛\U000e0100城市",
        "น้ำที่นี่อร่อย",
        "오늘 날씨 좋다",
        "हिंदी में लिखें",
    ],
    "accents": [
        "Tôi muốn ăn cơm với cá",
        "El niño comió más de lo que debía",
        "Il a été très déçu du résultat",
        "Il a e\u0301te\u0301 tre\u0300s de\u0301c\u0327u",
        "Die Straße ist für Fußgänger gesperrt",
        "Dziś jest piękna pogoda w Łodzi",
        "Bu akşam sinemaya gidiyoruz",
        "Mən bu gün evə gedirəm",
        "Send your résumé to the café, my naïve fiancée",
        "We met José, Zoë and Dvořák in São Paulo and Hawaiʻi",
    ],
    "plain foreign": [
        "Kami akan pergi ke pasar besok pagi",
        "Ich finde diesen Film wirklich schlecht",
        "Questo ristorante serve una pasta fantastica",
        "Dit is een heel mooie dag om te wandelen",
        "Ninapenda chakula hiki kitamu sana",
        "La comida estaba horrible pero el servicio excelente",
        "Este produto chegou com defeito",
        "mujhe yeh film bahut pasand aayi",
    ],
    "numbers": [
        "Call 555-0134 before 5pm on the 1st, room 1337",
        "It rose 100k in the 80s, or 4x, to $5 and £50",
        "Wait 10s at 5°C, then 4s at −8 °F for 50p",
        "Add 3 μg of TNFα, let Δt be 10⁻³ and x\u0304 = 𝑥 ∈ ℝ²",
        "It flows at 9 m3/s, and the angle α is small",
        "Take 2×3, ½ cup, H₂O and item ① of part Ⅳ",
    ],
    "codes": [
        "The A320, the i7 and my S10 use USB3 or mp4",
        "Part AX5-1O0E ships with the R2D2 top10 list",
        "Tide® and Dove® do R&D with AT&T in C++ for US$40",
    ],
    "addresses": [
        "See www.examp1e.org/fr33 or mail j0hn.d03@examp1e.com",
        "Log in at https://pаypаl.com/x",  # to mend it would make a false address look true
        "Thanks @h4cker and #b3stday",
        r"Open /usr/l1b/confg or C:\Usres\t3st or ./biuld",
    ],
    "code": [
        "Call `prnt(valeu)` with --dry-rn and max_lenght=5",
        "```\nfor itme in itmes:\n    prnt(itme)\n```",
        "The getUsr and strlen(buf) calls broke in 3fa9c0d",
        "It runs in O(n) time, as f(x) and a[i] do",
    ],
    "rare words": [
        "We deploy with kubectl, grafana and postgres",
        "tbh idk, that was sus af lmao",
        "Its sappiness encumbers an unwatchably schlocky plot",
        "The neighbor reveled in the luster of the theater",
        "it is n't bad and it does n't drag , ca n't you see",
        "He wasn #39;t there",
    ],
    "names": ["We asked Kathrin Berling and Mr Serrault", "Shares of CHKP fell on WKRP news"],
    "single letters": [
        "Grades run A B C D F",
        "Let i j k be indices and a b c be sides",
        "The U.S.A. and S.H.I.E.L.D. a.k.a. them, e.g. at 5 p.m.",
        "love you x x x",
        "aaaa! I need AAA cells",
        "she went to m.i.t. || so what",
        "We need plan B or vitamin D",
    ],
    "two words": [
        "The film maker saw a live show with the rapist's co-star in to town",
        "Send an e-mail, any more",
        "A bona fide kung fu role for De Niro",
        "We‘re sure it don;t work",
    ],
    "masks": ["what the f*** is this s**t", "it is *very* good"],
    "nothing": ["", " \n\t", "...", "\ud800"],
}
