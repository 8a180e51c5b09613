# shellcheck shell=bash
# Bash completion for dielbctl(8). Commands and options come from the program's help, and names
# from the daemon. A name is only ever compared and quoted: `compgen -W` would evaluate it.

# Removes the quotes and backslashes of a word being typed, without evaluating it.
_dielbctl_unquote() {
    local word=$1 quote='' i char
    unquoted=''
    for ((i = 0; i < ${#word}; i++)); do
        char=${word:i:1}
        if [[ $char == "$quote" ]]; then
            quote=''
        elif [[ -z $quote && $char == [\"\'] ]]; then
            quote=$char
        elif [[ $char == \\ && $quote != \' ]]; then
            unquoted+=${word:++i:1}
        else
            unquoted+=$char
        fi
    done
}

# Offers those lines of standard input that begin with the current word.
_dielbctl_offer() {
    local line unquoted
    _dielbctl_unquote "$current"
    while IFS= read -r line; do
        [[ $line == "$unquoted"* ]] || continue
        case $current in
        \'*) line=${line//\'/\'\\\'\'} ;;
        \"*)
            line=${line//\\/\\\\} line=${line//\"/\\\"} line=${line//\$/\\\$}
            line=${line//\`/\\\`} line=${line//!/\"\\!\"}
            ;;
        *) printf -v line %q "$line" ;;
        esac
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
    local program=${1/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} option='' unquoted i
    local -a operands=() socket=()
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        _dielbctl_unquote "${COMP_WORDS[i]}"
        if [[ -n $option ]]; then
            [[ $unquoted == = ]] && continue
            [[ $option == --socket ]] && socket=(--socket "$unquoted")
            option=''
        elif [[ $unquoted =~ ^--(socket|client|count|interval|timeout|grace|input|unit|config|die)$ ]]; then
            option=$unquoted
        elif [[ $unquoted != -* ]]; then
            operands+=("$unquoted")
        fi
    done
    case $option:$current in
    --socket:* | --config:* | --input:*) compopt -o default ;;
    --unit:*) _dielbctl_words cache node package ;;
    --die:*) _dielbctl_offer < <("$program" topology | sed -n '/^$/q; s/^\([0-9]\+\) .*/\1/p') ;;
    :-*)
        _dielbctl_offer < <("$program" "${operands[@]:0:1}" --help 2>/dev/null |
            sed -n 's/^  \(--[a-z-]*\) .*/\1/p')
        ((${#operands[@]} == 0)) || _dielbctl_words --socket --help
        ;;
    :*) _dielbctl_operand ;;
    esac
}

complete -F _dielbctl dielbctl
