"""Words that say nothing of a text's subject: function words, and the emptiest others."""

ENGLISH = frozenset(
    """
    a an the this that these those some any no none each every either neither both all several
    such other others another own same few fewer many much more most less least enough

    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his
    himself she her hers herself it its itself they them their theirs themselves one ones
    who whom whose which what whoever whatever whichever anybody anyone anything everybody
    everyone everything nobody nothing somebody someone something

    about above across after against along alongside amid among amongst around as at before behind
    below beneath beside besides between beyond by despite down during except for from in inside
    into like near of off on onto out outside over per since than through throughout till to toward
    towards under unlike until up upon versus via with within without

    and or but nor so yet if unless because although though while whilst whereas whether when
    whenever where wherever why how however therefore thus hence moreover furthermore nevertheless
    otherwise meanwhile instead thereby whereby then there here

    am is are was were be been being have has had having do does did done doing can cannot could
    may might must ought shall should will would get gets got getting go goes going went gone
    become becomes became seem seems seemed let lets make makes made making say says said saying

    not yes also too very just only even still already again ever never always often sometimes
    usually now once soon almost quite rather really perhaps maybe indeed actually else away
    anyway anywhere everywhere nowhere somewhere somehow together well further etc

    two three four five six seven eight nine ten mr mrs ms
    """.split()  # noqa: SIM905
)

# Modal verbs, particles and prepositions that the lists of Stopwords ISO lack, by language.
LACKING = {
    "de": frozenset(
        """
        könnten könntest müsse müssten müsste solle sollten wolle dürfe dürfte dürften möchten
        hätten wären würden seien gebe lässt lassen ließ ließen
        allerdings bereits beinahe bislang bisher dennoch derzeit ebenfalls eher etwa fast freilich
        hingegen immerhin indes insgesamt inzwischen jedenfalls jedoch jeweils lediglich mehrere
        mehreren mittlerweile nämlich ohnehin somit sogar sowohl stets trotz weiterhin ziemlich
        zudem zuletzt zumindest zuvor angesichts anstatt aufgrund außerhalb innerhalb laut per pro
        samt zufolge
        """.split()  # noqa: SIM905
    )
}
