<!--
@component
A plain text area, which keeps the browser's undo, search and accessibility. It is transparent, and
lies over a coloured copy of its text.
-->
<script lang="ts">
  import type { Schemas } from '../../api/client';

  interface Props {
    text: string;
    notes: Schemas['FieldNote'][];
    /** The colour of the notes. */
    tone: string;
  }

  let { text = $bindable(), notes, tone }: Props = $props();

  let area: HTMLTextAreaElement;
  const notesByLine = $derived(Map.groupBy(notes, (note) => note.line));

  /** Splitting by this leaves keys and comments at the odd places. */
  const TOKEN = /((?<!\S)#.*|(?<![^\s{,])[\w./-]+(?=:(?:\s|$)))/;
  const colour = (token: string) => (token.startsWith('#') ? 'text-muted' : 'text-accent');

  export function goTo(line: number) {
    const start = text.split('\n', line - 1).reduce((sum, it) => sum + it.length + 1, 0);
    area.setSelectionRange(start, start);
    area.focus();
  }

  /** Enter keeps the indentation. Tab is left to move the focus. */
  function onkeydown(event: KeyboardEvent) {
    if (event.key !== 'Enter' || event.ctrlKey || event.metaKey || event.isComposing) return;
    const line = text.slice(0, area.selectionStart).split('\n').at(-1) ?? '';
    const indent = ' '.repeat(/^[ -]*/.exec(line)?.[0].length ?? 0);
    // Nothing else inserts text that can be undone.
    if (document.execCommand('insertText', false, `\n${indent}`)) event.preventDefault();
  }
</script>

<div
  class="max-h-[70dvh] overflow-auto font-mono text-[13px] leading-6 -outline-offset-1 outline-accent focus-within:outline"
>
  <div class="relative min-h-96 w-max min-w-full py-3 whitespace-pre">
    <div aria-hidden="true">
      {#each text.split('\n') as line, index (index)}
        {const own = $derived(notesByLine.get(index + 1))}
        <div class={['flex pr-6', own && `tinted ${tone}`]}>
          <span class={['w-12 shrink-0 pr-4 text-right', !own && 'text-muted/70']}>
            {index + 1}
          </span>
          <span class="text-ink">
            {#each line.split(TOKEN) as token, place (place)}<span
                class={[place % 2 && colour(token)]}
              >
                {token}
              </span>{/each}
          </span>
          {#if own}<span class="ml-4 w-0 grow truncate font-sans text-xs leading-6">
              {own[0]?.detail}
            </span>{/if}
        </div>
      {/each}
    </div>
    <textarea
      bind:this={area}
      bind:value={text}
      class="absolute inset-0 size-full resize-none overflow-hidden py-3 pl-12 text-transparent caret-ink outline-none selection:bg-accent/25"
      aria-label="Application"
      spellcheck="false"
      autocapitalize="off"
      wrap="off"
      {onkeydown}></textarea>
  </div>
</div>
