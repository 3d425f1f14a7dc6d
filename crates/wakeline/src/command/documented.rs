//! The manual and the command line agree.

use clap::error::ErrorKind;
use clap::{Command, CommandFactory};
use wakeline_testkit::{Block, Page};

use crate::Arguments;

/// The arguments of each call of `wakeline` in a line of shell.
fn calls(line: &str, program: &Command) -> Vec<Vec<String>> {
    let words = shlex::split(&line.replace("; ", " ; ")).unwrap_or_default();
    let is_operator = |word: &String| word.trim_start_matches('2').starts_with(['|', '&', ';', '>', '<']);
    let calls = words.split(is_operator).filter_map(|words| {
        // After another word, as in `sudo -u wakeline wakeline status`, it may be the user or the service.
        let starts_call = |at: &usize| {
            let is_argument = |word: &String| word == "-c" || program.find_subcommand(word).is_some();
            ["wakeline", "wakelinectl"].contains(&&*words[*at])
                && (*at == 0 || words.get(at + 1).is_some_and(is_argument))
        };
        Some(words[(0..words.len()).find(starts_call)? + 1..].to_vec())
    });
    calls.collect()
}

/// Code within a sentence may leave out `wakeline` before an option, and be a synopsis: `check [--fix]`, `--image ai|ba`.
fn as_shell(code: &str, program: &Command) -> String {
    let plain = code.replace(['[', ']'], "");
    let first_choices = Vec::from_iter(plain.split(' ').flat_map(|word| word.split('|').next())).join(" ");
    let is_call =
        code.contains("--") && code.split(' ').next().is_some_and(|it| program.find_subcommand(it).is_some());
    if is_call { format!("wakeline {first_choices}") } else { first_choices }
}

fn fault(arguments: &[String], is_whole: bool, program: &mut Command) -> Option<String> {
    let error = program.try_get_matches_from_mut(["wakeline".into()].iter().chain(arguments)).err()?;
    let message = error.to_string().lines().take(2).collect::<String>();
    let quoted = message.split('\'').nth(1).unwrap_or_default();
    let is_fine = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => true,
        ErrorKind::MissingRequiredArgument | ErrorKind::MissingSubcommand => !is_whole,
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => !is_whole,
        // A placeholder, a variable, or an option that is only named.
        ErrorKind::InvalidValue | ErrorKind::ValueValidation | ErrorKind::InvalidSubcommand => {
            let is_placeholder = !quoted.contains(|it: char| it.is_lowercase() || it.is_numeric());
            quoted.starts_with('$') || !is_whole && (is_placeholder || message.contains("none was supplied"))
        }
        _ => false,
    };
    (!is_fine).then(|| format!("wakeline {}: {message}", arguments.join(" ")))
}

#[test]
fn every_command_in_the_manual_parses() {
    let (mut program, mut lines) = (Arguments::command(), Vec::new());
    for page in Page::all() {
        for Block { place, language, text, .. } in page.blocks {
            let prompt = if language == "console" { "$ " } else { "" };
            let text = text.replace("\\\n", " ");
            let commands = text.lines().filter_map(|line| line.strip_prefix(prompt));
            let commands = commands.filter(|_| ["sh", "console"].contains(&&*language));
            lines.extend(commands.map(|line| (place.clone(), line.to_owned(), true)));
        }
        lines.extend(page.inline_code.into_iter().map(|it| (it.place, as_shell(&it.text, &program), false)));
    }
    let (mut parsed, mut faults) = (0, Vec::new());
    for (place, line, is_whole) in lines {
        for arguments in calls(&line, &program) {
            parsed += 1;
            faults.extend(fault(&arguments, is_whole, &mut program).map(|fault| format!("{place}: {fault}")));
        }
    }
    assert!(parsed > 100 && faults.is_empty(), "of {parsed} commands:\n{}", faults.join("\n"));
}

#[test]
fn a_wrong_command_would_be_found() {
    let mut program = Arguments::command();
    for line in [
        "until wakeline status --max-lag soon; do :; done",
        "wakeline chek | cat",
        "sudo wakeline run --twice &",
    ] {
        assert!(fault(&calls(line, &program)[0], true, &mut program).is_some(), "{line}");
    }
    assert!(fault(&calls(&as_shell("check [--mend]", &program), &program)[0], false, &mut program).is_some());
}

#[test]
fn every_command_is_listed_and_every_option_has_help() {
    let (program, listed) = (Arguments::command(), Page::read("docs/operating.md").inline_code);
    let is_listed = |name: &str| listed.iter().any(|code| code.text.split(' ').next() == Some(name));
    let unlisted = program.get_subcommands().map(Command::get_name).filter(|name| !is_listed(name));
    let mut faults = Vec::from_iter(unlisted.map(|name| format!("docs/operating.md lacks {name}")));
    let mut commands = vec![&program];
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands());
        let silent = command.get_arguments().filter(|it| it.get_help().is_none() && !it.is_hide_set());
        faults.extend(silent.map(|it| format!("{} has no help for {}", command.get_name(), it.get_id())));
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
