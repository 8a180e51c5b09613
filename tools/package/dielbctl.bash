# shellcheck shell=bash
# Bash completion for dielbctl(8). Commands and options come from the program's help, and names
# from the daemon. A name is only ever compared and quoted: `compgen -W` would evaluate it.

# Splits a line into `words` without evaluating it, and leaves a quote that is still open in
# `quote`. COMP_WORDS would also split a name at = and :.
_dielbctl_split() {
    local line=$1 word='' begun='' i char
    words=() quote=''
    for ((i = 0; i < ${#line}; i++)); do
        char=${line:i:1}
        if [[ $char == "$quote" ]]; then
            quote=''
        elif [[ -z $quote && $char == [[:blank:]] ]]; then
            [[ -z $begun ]] || words+=("$word")
            word='' begun=''
            continue
        elif [[ -z $quote && $char == [\"\'] ]]; then
            quote=$char
        elif [[ $char == \\ && $quote != \' ]]; then
            i=$((i + 1)) word+=${line:i:1}
        else
            word+=$char
        fi
        begun=yes
    done
    words+=("$word")
}

# Offers those lines of standard input that begin with the current word, less what bash keeps of it.
_dielbctl_offer() {
    local line
    while IFS= read -r line; do
        [[ $line == "$current"* ]] || continue
        line=${line:${#kept}}
        case $quote in
        \') line=${line//\'/\'\\\'\'} ;;
        \")
            line=${line//\\/\\\\} line=${line//\"/\\\"} line=${line//\$/\\\$}
            line=${line//\`/\\\`} line=${line//!/\"\\!\"}
            ;;
        *) [[ -z $line ]] || printf -v line %q "$line" ;;
        esac
        # Bash closes the quote, unless the text ends in one.
        [[ $line != *"$quote" ]] || line+=$quote
        COMPREPLY+=("$line")
    done
}

_dielbctl_words() {
    _dielbctl_offer < <(printf '%s\n' "$@")
}

_dielbctl_names() {
    _dielbctl_offer < <(timeout 2 "$program" "${socket[@]}" names -- "$@" 2>/dev/null)
}

_dielbctl_operand() {
    case ${operands[0]-}:${#operands[@]} in
    :0 | help:1)
        _dielbctl_offer < <("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
        ;;
    status:1 | top:1 | flows:1 | trace:1 | bypass:1 | resume:1 | ready:1 | names:1 | drain:1 | \
        enable:1 | weight:1 | policy:1)
        _dielbctl_names
        ;;
    drain:2 | enable:2 | weight:2) _dielbctl_names "${operands[1]}" ;;
    weight:3) _dielbctl_words auto ;;
    policy:2)
        _dielbctl_offer < <("$program" policy --help | sed -n 's/^NAME is one of: //p' | tr ' ' '\n')
        ;;
    tune:*) _dielbctl_offer < <(ls /sys/class/net) ;;
    run:1) _dielbctl_offer < <(compgen -c -- "$current") ;;
    run:* | profile:*) compopt -o default ;;
    esac
}

_dielbctl() {
    local program=${1/#\~/$HOME} line=${COMP_LINE:0:COMP_POINT} option='' current kept quote word
    local -a words operands=() socket=()
    COMPREPLY=()
    _dielbctl_split "${line%"$2"}"
    kept=${words[-1]}
    _dielbctl_split "$line"
    current=${words[-1]}
    for word in "${words[@]:1:${#words[@]}-2}"; do
        if [[ $option == -- || -z $option && $word != -* ]]; then
            operands+=("$word")
        elif [[ -n $option || $word == --*=* ]]; then
            [[ ${option:-${word%%=*}} == --socket ]] && socket=(--socket "${word#--socket=}")
            option=''
        elif [[ $word == -- ]]; then
            option=--
        elif [[ $word =~ ^--(socket|client|count|interval|timeout|grace|link|input|unit|config|die)$ ]]; then
            option=$word
        fi
    done
    if [[ -z $option && $current == --*=* ]]; then
        option=${current%%=*} current=${current#*=} kept=${kept#*=}
    fi
    case $option:$current in
    --socket:* | --config:* | --input:*) compopt -o default ;;
    --unit:*) _dielbctl_words cache node package ;;
    --die:*) _dielbctl_offer < <("$program" topology | sed -n '/^$/q; s/^\([0-9]\+\) .*/\1/p') ;;
    :-*)
        _dielbctl_offer < <("$program" "${operands[@]:0:1}" --help 2>/dev/null |
            sed -n 's/^  \(--[a-z-]*\) .*/\1/p')
        ((${#operands[@]} == 0)) || _dielbctl_words --socket --help
        ;;
    :* | --:*) _dielbctl_operand ;;
    esac
}

complete -F _dielbctl dielbctl
